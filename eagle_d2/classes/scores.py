"""Scores from a confusion matrix. All are percentages."""

import math
import re
import statistics
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .class_set import IGNORE, ClassSet


def count_confusion(labels: np.ndarray, predictions: np.ndarray, class_count: int) -> np.ndarray:
    """(C, C) pixel counts: a row for each label and a column for each prediction."""
    pairs = labels.astype(np.uint16) * class_count + predictions
    counts = np.bincount(pairs.ravel(), minlength=(IGNORE + 1) * class_count)
    return counts.reshape(-1, class_count)[:class_count]


class ClassScores(NamedTuple):
    """NaN where there is nothing to divide by."""

    iou: float
    precision: float
    recall: float
    area_error: float  # by which the predicted area exceeds the labelled one
    labelled_pixels: int
    predicted_pixels: int  # among those that have any label


@dataclass(frozen=True)
class Scores:
    """A class that is neither labelled nor predicted has no IoU, and is left out of the means.

    One that is only predicted scores 0. `other` is never in a mean.
    """

    classes: ClassSet
    confusion: np.ndarray
    unseen: tuple[str, ...] = ()  # classes whose labels training did not get

    def iou(self, lenient: bool = False) -> dict[str, float]:
        """Lenient scores pass over the pixels that are labelled `other`."""
        names = self.classes.scored if lenient else self.classes.names
        counted = self.confusion[: len(names)]
        hits = counted.diagonal()
        unions = counted.sum(1) + counted.sum(0)[: len(names)] - hits
        return {
            name: _percent(hit, union) for name, hit, union in zip(names, hits, unions, strict=True)
        }

    def per_class(self) -> dict[str, ClassScores]:
        """All are strict."""
        counts = self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0)
        return {
            name: ClassScores(
                iou,
                _percent(hits, predicted),
                _percent(hits, labelled),
                _percent(predicted - labelled, labelled),
                int(labelled),
                int(predicted),
            )
            for (name, iou), hits, labelled, predicted in zip(
                self.iou().items(), *counts, strict=True
            )
        }

    def averaged_classes(self, lenient: bool = False) -> list[str]:
        iou = self.iou(lenient)
        return [name for name in self.classes.scored if not math.isnan(iou[name])]

    def mean_iou(self, lenient: bool = False) -> float:
        iou, names = self.iou(lenient), self.averaged_classes(lenient)
        return sum(iou[name] for name in names) / len(names) if names else math.nan

    def seen_and_unseen(self) -> dict[str, float]:
        """The strict mean of each group, and the harmonic mean of the two."""
        iou, names = self.iou(), self.averaged_classes()
        withheld = [self.classes.names[index] for index in self.classes.indices_of(self.unseen)]
        groups = [[iou[name] for name in names if (name in withheld) == kind] for kind in (0, 1)]
        if not all(groups):
            return {}
        seen, unseen = map(statistics.fmean, groups)
        harmonic = float(statistics.harmonic_mean([seen, unseen]))
        return {"mIoU_seen": seen, "mIoU_unseen": unseen, "mIoU_harmonic": harmonic}

    def scalars(self) -> dict[str, float]:
        """Named as in Detectron2. Those that have no value are left out."""
        means = {"mIoU": self.mean_iou(), "mIoU_lenient": self.mean_iou(lenient=True)}
        scalars = (
            means
            | self.seen_and_unseen()
            | {f"IoU-{name}": value for name, value in self.iou().items()}
        )
        return {name: value for name, value in scalars.items() if not math.isnan(value)}

    def to_json(self) -> dict[str, Any]:
        return self.scalars() | {
            "classes": self.classes.names,
            "averaged_classes": self.averaged_classes(),
            "confusion_matrix": self.confusion.tolist(),
            "per_class": {
                name: {key: None if math.isnan(at) else at for key, at in own._asdict().items()}
                for name, own in self.per_class().items()
            },
        }

    def class_table(self) -> str:
        width = max(map(len, (*self.classes.names, "mean")))
        lines = [f"{'':{width}}    IoU  precision  recall  area error"] + [
            f"{name:{width}}  {own.iou:5.1f}  {own.precision:9.1f}  {own.recall:6.1f}  "
            f"{own.area_error:+10.1f}"
            for name, own in self.per_class().items()
            if name in self.classes.scored
        ]
        table = "\n".join([*lines, f"{'mean':{width}}  {self.mean_iou():5.1f}"])
        return re.sub(r"(?<=  )\+?nan\b", lambda found: "-".rjust(len(found[0])), table)

    def table(self) -> str:
        strict, lenient = (
            self.iou(lenient) | {"mean IoU": self.mean_iou(lenient)} for lenient in (False, True)
        )
        width = max(map(len, strict))
        lines = [f"{'':{width}}  strict  lenient"] + [
            f"{name:{width}}  {strict[name]:6.1f}  {lenient[name]:7.1f}" for name in lenient
        ]
        return "\n".join(
            lines + [f"{name}: {mean:.1f}" for name, mean in self.seen_and_unseen().items()]
        )


def _percent(part: float, whole: float) -> float:
    return float(100 * part / whole) if whole else math.nan
