"""Comparing predictions with labels, picture by picture, in memory that no map's size changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from eagle_d2.classes import IGNORE
from eagle_d2.classes.scores import Scores, count_confusion
from eagle_d2.media import Box, Source, open_source
from eagle_d2.media.labels import PictureLabels
from eagle_d2.media.regions import Region, RegionFile

from .common_classes import CommonClasses
from .contenders import MAP_CELL, Contender
from .pictures import Example, comparison_row

_SHOWN = 6  # of the worst frames, and of the worst parts of maps
_COUNTED_AT_ONCE = (2048, 2048)


@dataclass
class PictureScore:
    name: str
    scores: Scores
    square_metres: np.ndarray | None  # the confusion matrix in those, if the pixel size is known
    unpredicted: int = 0  # labelled pixels that hold data, but have no prediction


class _Patch(NamedTuple):
    box: Box
    labels: np.ndarray  # (h, w) uint8 among the common classes, or 255
    predictions: np.ndarray


class Tally:
    def __init__(
        self,
        contender: Contender,
        common: CommonClasses,
        area: RegionFile | None = None,
        bands: Sequence[int] | None = None,
    ) -> None:
        self._contender, self._common, self._area, self._bands = contender, common, area, bands
        self.pictures: list[PictureScore] = []
        # Worst first. A small part of a map may well score 0, so those rank by wrong pixels.
        self.worst_frames: list[tuple[float, Example]] = []
        self.worst_parts: list[tuple[float, Example]] = []

    @property
    def scores(self) -> Scores:
        confusion = np.sum([picture.scores.confusion for picture in self.pictures], 0)
        return Scores(self._common.classes, confusion)

    def add(self, picture: PictureLabels, name: str) -> None:
        """If it raises, none of the picture is counted."""
        classes = self._common.classes
        empty = np.zeros((len(classes),) * 2, np.int64)
        total = PictureScore(name, Scores(classes, empty), np.zeros(empty.shape))
        with open_source(picture.shot.path, self._bands) as source:
            ranking = self.worst_parts if source.is_map else self.worst_frames
            worst = list(ranking)
            for patch in self._patches(picture, source):
                scores = Scores(classes, _confusion(patch, len(classes)))
                _accumulate(total, scores.confusion, patch, source)
                wrong = int(scores.confusion.sum() - scores.confusion.trace())
                rank = -wrong if source.is_map else scores.mean_iou()
                if scores.averaged_classes() and (len(worst) < _SHOWN or rank < worst[-1][0]):
                    at = f" at x {patch.box.left}, y {patch.box.top}" if source.is_map else ""
                    panels = comparison_row(
                        _pixels(source, patch.box), patch.predictions, patch.labels, classes
                    )
                    worst.append((rank, Example(scores.mean_iou(), name + at, panels)))
                    worst = sorted(worst, key=lambda pair: pair[0])[:_SHOWN]
        ranking[:] = worst
        self.pictures.append(total)

    def _patches(self, picture: PictureLabels, source: Source) -> Iterator[_Patch]:
        """A photo whole, and a map in cells. Nothing is predicted where nothing is labelled."""
        regions = None if self._area is None else self._area.on(source)
        parts, predict = self._contender.on(picture.shot, source)
        labelled = [part for part in parts if picture.marks_near(part)]
        for part in tqdm(labelled, leave=False, disable=None if source.is_map else True):
            labels = _translated(picture.rasterise(part), self._common.of_labels)
            if regions is not None:
                labels[~_inside(regions, part)] = IGNORE
            if labels.min() == IGNORE:
                continue
            ids = predict(part)
            if ids is not None:
                ids = _translated(ids, self._common.of_predictions)
                for box in part.cells(MAP_CELL) if source.is_map else [part]:
                    at = box.within(part).slices
                    yield _Patch(box, labels[at], ids[at])


def _translated(ids: np.ndarray, indices: Mapping[str, int]) -> np.ndarray:
    table = np.full(IGNORE + 1, IGNORE, np.uint8)
    table[: len(indices)] = [*indices.values()]
    return cv2.LUT(ids, table)


def _inside(regions: Sequence[Region], box: Box) -> np.ndarray:
    inside = np.zeros(box.size, bool)
    for region in regions:
        if common := region.box.overlap(box):
            inside[common.within(box).slices] |= region.mask(common)
    return inside


def _confusion(patch: _Patch, class_count: int) -> np.ndarray:
    confusion = np.zeros((class_count,) * 2, np.int64)
    for cell in Box.of(patch.box.size).cells(_COUNTED_AT_ONCE):
        labels, predictions = patch.labels[cell.slices], patch.predictions[cell.slices]
        known = predictions != IGNORE
        confusion += count_confusion(labels[known], predictions[known], class_count)
    return confusion


def _accumulate(total: PictureScore, confusion: np.ndarray, patch: _Patch, source: Source) -> None:
    box = patch.box
    total.scores.confusion[:] += confusion
    centre = (box.top + box.bottom) / 2, (box.left + box.right) / 2
    pixel = source.place.pixel_at(*centre) if source.place else None
    if pixel is None:
        total.square_metres = None
    elif total.square_metres is not None:
        total.square_metres += pixel.area * confusion
    missed = (patch.labels != IGNORE) & (patch.predictions == IGNORE)
    if missed.any() and (window := source.read(box)) is not None:
        total.unpredicted += int((missed if window.valid is None else missed & window.valid).sum())


def _pixels(source: Source, box: Box) -> np.ndarray:
    window = source.read(box)
    assert window is not None  # as some of it was scored
    return window.pixels
