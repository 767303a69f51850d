"""A Detectron2 evaluator that keeps one confusion matrix, whatever the number of frames."""

import io
import itertools
import json
import logging
import math
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from detectron2.data import MetadataCatalog
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm
from PIL import Image
from pycocotools import mask as run_length

from eagle_d2.classes import OTHER, ClassSet
from eagle_d2.classes.scores import Scores, count_confusion
from eagle_d2.data import get_dataset
from eagle_d2.data.catalog import frame_of
from eagle_d2.errors import InputError
from eagle_d2.media import read_image
from eagle_d2.storage import atomic_path

from .pictures import Example, comparison_row, comparison_sheet
from .report import Section

logger = logging.getLogger(__name__)

_PICTURED_FRAMES = 4
_EXTREME_FRAMES = 3  # at each end of the ranking


class SegmentationEvaluator(DatasetEvaluator):
    """Scores `sem_seg` outputs against a registered data set, at its labels' full size.

    With `output_dir`, it also writes `predictions.png` there and, if `save_predictions` is set,
    `sem_seg_predictions.json`. Only the main process gets the results. The classes are by default
    those of the data set's metadata.
    """

    def __init__(
        self,
        dataset_name: str,
        classes: ClassSet | None = None,
        output_dir: str | Path | None = None,
        save_predictions: bool = False,
        unseen: Sequence[str] = (),
    ) -> None:
        self._dataset, self._unseen = get_dataset(dataset_name), tuple(unseen)
        self._classes = classes or _listed_classes(dataset_name)
        self._output_dir = Path(output_dir) if output_dir else None
        self._save_predictions = save_predictions and self._output_dir is not None
        frames = self._dataset.frames(labelled=True)
        self._frames = {frame.image: frame for frame in frames}
        spread = np.linspace(0, len(frames) - 1, _PICTURED_FRAMES).astype(int)
        self._pictured = {frames[index].image for index in spread} if output_dir else set()
        self._common_folder = os.path.commonpath([os.path.dirname(path) for path in self._frames])
        self.reset()

    def reset(self) -> None:
        self.scores = Scores(self._classes, np.zeros((len(self._classes),) * 2, np.int64))
        self._by_condition: dict[str, np.ndarray] = {}
        self.condition_scores: dict[str, float] = {}  # strict mIoU
        self._rows: dict[str, list[Image.Image]] = {}
        self._extremes: list[Example] = []  # worst first
        self.sheet: Image.Image | None = None
        self._encoded: IO[str] | None = None  # run-length masks wait on disk, one a line

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for record, output in zip(inputs, outputs, strict=True):
            frame = self._frames[frame_of(record).image]
            labels = frame.read_labels(self._classes)
            assert labels is not None
            expected = (len(self._classes), *labels.shape)
            if output["sem_seg"].shape != expected:
                raise InputError(
                    f"{frame.label}: needs scores of shape {expected} (classes, height, width), "
                    f"but the model gave {tuple(output['sem_seg'].shape)}."
                )
            # On a CPU, `max` is several times faster than `argmax` along the first dimension.
            predictions = output["sem_seg"].max(0).indices.byte().cpu().numpy()
            confusion = count_confusion(labels, predictions, len(self._classes))
            self.scores.confusion[:] += confusion
            if condition := self._dataset.condition_of(frame.image):
                self._by_condition[condition] = self._by_condition.get(condition, 0) + confusion
            if self._output_dir:
                self._picture(frame.image, predictions, labels, Scores(self._classes, confusion))
            if self._save_predictions:
                self._encode(frame.image, predictions)

    def evaluate(self) -> dict[str, dict[str, float]]:
        gathered = comm.gather(
            (self.scores.confusion, self._by_condition, self._rows, self._extremes)
        )
        if self._output_dir and self._save_predictions:
            self._write_encoded(self._output_dir / "sem_seg_predictions.json")
        if not comm.is_main_process():
            return {}
        confusions, by_condition, all_rows, extremes = zip(*gathered, strict=True)
        self.scores = Scores(self._classes, np.sum(confusions, 0), self._unseen)
        for condition in sorted(set().union(*by_condition)):
            confusion = np.sum([part[condition] for part in by_condition if condition in part], 0)
            if not math.isnan(mean := Scores(self._classes, confusion).mean_iou()):
                self.condition_scores[f"mIoU_{condition}"] = mean
        self._extremes = _both_ends(list(itertools.chain(*extremes)))
        logger.info("Scores on %s:\n%s", self._dataset.name, self.scores.table())
        for name, mean in self.condition_scores.items():
            logger.info("%s: %.1f", name, mean)
        rows = {name: row for part in all_rows for name, row in part.items()}
        if self._output_dir and rows:
            picture = self._output_dir / "predictions.png"
            self.sheet = comparison_sheet([rows[name] for name in sorted(rows)], self._classes)
            with atomic_path(picture) as path:
                self.sheet.save(path)
            logger.info("Frames, predictions and labels: %s", picture)
        return {"sem_seg": self.scores.scalars() | self.condition_scores}

    def details(self) -> dict[str, Any]:
        """After `evaluate`: the scores, the confusion matrix, and what each class stands for."""
        label_format = next(iter(self._frames.values())).label_format
        assert label_format is not None
        categories = {"categories": label_format.merged_into(self._classes)}
        return self.scores.to_json() | self.condition_scores | categories

    @property
    def best_frames(self) -> list[Example]:
        return self._extremes[len(self._extremes) // 2 :][::-1]

    @property
    def worst_frames(self) -> list[Example]:
        return self._extremes[: len(self._extremes) // 2]

    def section(self) -> Section:
        """After `evaluate`: its part of the report."""
        return Section(
            self.scores, {"Best frames": self.best_frames, "Worst frames": self.worst_frames}
        )

    def _picture(
        self, path: str, predictions: np.ndarray, labels: np.ndarray, scores: Scores
    ) -> None:
        example = Example(scores.mean_iou(), os.path.relpath(path, self._common_folder), [])
        if not math.isnan(example.mean_iou):
            self._extremes = _both_ends([*self._extremes, example])
        if path in self._pictured or example in self._extremes:
            example.panels.extend(
                comparison_row(read_image(path), predictions, labels, self._classes)
            )
        if path in self._pictured:
            self._rows[path] = example.panels

    def _encode(self, file_name: str, predictions: np.ndarray) -> None:
        if self._encoded is None:
            self._encoded = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
        by_column = np.asfortranarray(predictions)
        for index in np.flatnonzero(np.bincount(predictions.ravel())):
            mask = run_length.encode((by_column == index).astype(np.uint8))
            mask["counts"] = mask["counts"].decode()
            entry = {"file_name": file_name, "category_id": int(index), "segmentation": mask}
            print(json.dumps(entry), file=self._encoded)

    def _write_encoded(self, destination: Path) -> None:
        """The main process streams its own masks, and then those of each other process."""
        own, self._encoded = self._encoded or io.StringIO(), None
        with own:
            own.seek(0)
            others = comm.gather([] if comm.is_main_process() else list(own))
            if not comm.is_main_process():
                return
            with atomic_path(destination) as path, path.open("w", encoding="utf-8") as file:
                file.write("[")
                for number, line in enumerate(itertools.chain(own, *others)):
                    file.write(f",{line}" if number else line)
                file.write("]\n")


def _listed_classes(dataset_name: str) -> ClassSet:
    names = tuple(MetadataCatalog.get(dataset_name).get("stuff_classes", ClassSet().names))
    has_other = names[-1] == OTHER
    return ClassSet(names[:-1] if has_other else names, has_other)


def _both_ends(examples: list[Example]) -> list[Example]:
    ranked = sorted(examples, key=lambda example: example[:2])
    del ranked[_EXTREME_FRAMES:-_EXTREME_FRAMES]
    return ranked
