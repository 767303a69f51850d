"""How good a taught model is, from its answers at labels that were held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eagle_d2.classes import OTHER

from .examples import Examples

_RESAMPLES = 200
_MARGIN = 5  # points, for what resampling cannot see, such as the error of the classes' shares
_BORDER_MARGIN = 15  # points that may be lost at borders, if the labels test none
_GRAINS = 4  # a class as large as this many examples of others has its false alarms half believed
_FEW_PLACES, _WEAK_IOU = 10, 50


class ClassEstimate(NamedTuple):
    name: str
    share: float  # of the footage, in percent
    places: int  # tiles in which it is labelled
    iou: float  # NaN if none of its labels could be held out
    mistaken_for: str | None

    @property
    def advice(self) -> str:
        if np.isnan(self.iou):
            return "label it in another picture or area, so that it can be checked"
        if self.iou < _WEAK_IOU and self.mistaken_for:
            return f"needs more labels: it is taken for {self.mistaken_for}"
        return "needs labels in more places" if self.places < _FEW_PLACES else ""


@dataclass(frozen=True)
class Estimate:
    classes: list[ClassEstimate]
    low: float  # of the mean IoU, which leaves `other` out
    high: float

    @property
    def mean_iou(self) -> float:
        known = [at.iou for at in self.classes if at.name != OTHER and not np.isnan(at.iou)]
        return float(np.mean(known)) if known else np.nan

    def table(self) -> str:
        width = max(len(at.name) for at in self.classes)
        lines = [f"{'':{width}}   share  places  IoU"]
        for at in self.classes:
            iou = "-" if np.isnan(at.iou) else f"{at.iou:.0f}"
            lines.append(
                f"{at.name:{width}}  {at.share:5.1f}%  {at.places:6}  {iou:>3}  {at.advice}"
            )
        return "\n".join(map(str.rstrip, lines))

    def verdict(self) -> str:
        if np.isnan(self.mean_iou):
            return "It could not be checked, as no class is labelled in two pictures or areas."
        return (
            f"Expect a mean IoU of {self.low:.0f} to {self.high:.0f} on footage like this. "
            f"Labels that were held out give {self.mean_iou:.0f}."
        )


def estimate(
    names: Sequence[str], examples: Examples, probabilities: np.ndarray, shares: np.ndarray
) -> Estimate:
    """`probabilities` (N, C) are NaN where an example was not held out. `shares` sum to one."""
    checked = ~np.isnan(probabilities[:, 0])
    held, answers = examples.take(checked), probabilities[checked].argmax(1)
    ious, confusion = _ious(held.labels, answers, held.weights, shares)
    np.fill_diagonal(confusion, 0)
    classes = [
        ClassEstimate(
            name,
            100 * float(shares[index]),
            len(np.unique(examples.tiles[examples.labels == index])),
            float(ious[index]),
            names[confusion[index].argmax()] if confusion[index].any() else None,
        )
        for index, name in enumerate(names)
    ]
    # Whole tiles are resampled, as the errors within one go together.
    random, scored = np.random.default_rng(0), np.array(names) != OTHER
    tiles = np.unique(held.tiles, return_inverse=True)[1]
    again = np.array(
        [
            _ious(held.labels, answers, held.weights * counts[tiles], shares)[0][scored]
            for counts in random.exponential(size=(_RESAMPLES, tiles.max(initial=0) + 1))
        ]
    )
    # A class that could not be checked may score anything.
    low = np.percentile(np.nan_to_num(again, nan=0).mean(1), 10) - _MARGIN
    low -= _BORDER_MARGIN * examples.miss_borders
    high = np.percentile(np.nan_to_num(again, nan=100).mean(1), 90) + _MARGIN
    return Estimate(classes, max(float(low), 0), min(float(high), 100))


def _ious(
    labels: np.ndarray, answers: np.ndarray, weights: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(C,) in percent, and the confusion (C, C) in shares of the footage."""
    count = len(shares)
    totals = np.bincount(labels, weights, count)
    areas = weights * shares[labels] / totals[labels]  # for which each example stands
    confusion = np.bincount(labels * count + answers, areas, count**2).reshape(count, count)
    hits = confusion.diagonal()
    misses, alarms = confusion.sum(1) - hits, confusion.sum(0) - hits
    # One click on a road may stand for more ground than all the people cover, so false people go
    # unseen or count far too much. So a small class's are taken to match its misses.
    others = labels != np.arange(count)[:, None]
    grain = (others @ areas**2 + 1e-12) / (others @ areas + 1e-12)
    belief = shares / (shares + _GRAINS * grain)
    alarms = belief * alarms + (1 - belief) * misses
    return 100 * hits / np.where(totals > 0, hits + misses + alarms, np.nan), confusion
