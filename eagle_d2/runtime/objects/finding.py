"""The objects in one picture's class indices, whatever its size."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from eagle_d2.classes import name_key
from eagle_d2.media import Box
from eagle_d2.media.box import Size

from ..trust import LEVELS
from .parts import Part, PartFinder
from .splitting import split_at_necks, split_group

Read = Callable[[Box], tuple[np.ndarray, np.ndarray]]  # ids and confidence, both (h, w) uint8

PEOPLE = frozenset({"person", "people", "pedestrian", "human"})
CELL = (4096, 4096)  # a 4K frame is one
_LARGEST_SPLIT = 2048 * 2048  # pixels of a part's box
# A speck has no pixel as sure as this, nor as sure as the surest quarter of the picture.
_SURE, _SUREST_SHARE = 0.99, 0.25
_FEWEST_PIXELS = 9  # fewer have no shape
_SMALLEST = 0.2  # of the usual area of its class


class Found(NamedTuple):
    """One object. Lengths are in the picture's pixels."""

    name: str  # of its class
    box: Box
    area: int
    score: float  # its pixels' mean confidence, from 0 to 1
    track: int | None = None  # in video


def objects_in(ids: np.ndarray, confidence: np.ndarray, names: Mapping[int, str]) -> list[Found]:
    """Of a picture that is held whole. `names` are those of the wanted class indices."""

    def read(box: Box) -> tuple[np.ndarray, np.ndarray]:
        return ids[box.slices], confidence[box.slices]

    size = (ids.shape[0], ids.shape[1])
    return list(read_objects(read, size, [Box.of(size)], names))


def read_objects(
    read: Read, size: Size, filled: Iterable[Box], names: Mapping[int, str], cell: Size = CELL
) -> Iterator[Found]:
    """`filled` covers all data. What is sure, and what is usual, is judged in each row of cells."""
    cells = sorted({one for box in filled for one in box.cells(cell, Box.of(size))})
    finders = {index: PartFinder(size[1]) for index in names}
    for top, row in itertools.groupby(cells, lambda box: box.top):
        counts = np.zeros(LEVELS)
        for box in row:
            ids, confidence = read(box)
            counts += np.bincount(confidence[::4, ::4].ravel(), minlength=LEVELS)
            for index, finder in finders.items():
                finder.add(box, ids == index, confidence)
        sure = _sure_level(counts)
        for index, finder in finders.items():
            parts = finder.end_row(top == cells[-1].top)
            parts = [part for part in parts if part.peak >= sure and part.area >= _FEWEST_PIXELS]
            if parts:
                yield from _objects(read, parts, index, names[index], sure)


def _sure_level(counts: np.ndarray) -> int:
    """From the number of pixels at each level of confidence. Those at 0 hold no data."""
    below = counts[1:].cumsum()
    return min(int(below.searchsorted((1 - _SUREST_SHARE) * below[-1])) + 1, round(_SURE * LEVELS))


def _objects(read: Read, parts: Sequence[Part], index: int, name: str, sure: int) -> list[Found]:
    usual, found = statistics.median(part.area for part in parts), []
    for part in parts:
        if part.box.area > _LARGEST_SPLIT:
            found.append(Found(name, part.box, part.area, _score(part.total / part.area)))
            continue
        levels = _levels(read, part, index)
        numbers = split_group(levels, usual) if name_key(name) in PEOPLE else split_at_necks(levels)
        for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
            own = levels[rows, columns][numbers[rows, columns] == number]
            box = Box(rows.start, columns.start, rows.stop, columns.stop)
            placed = box.moved(part.box.top - 1, part.box.left - 1)
            if own.max() >= sure:
                found.append(Found(name, placed, len(own), _score(own.mean())))
    least = _SMALLEST * statistics.median(one.area for one in found)
    return [one for one in found if one.area >= least]


def _levels(read: Read, part: Part, index: int) -> np.ndarray:
    """Its confidence, as `splitting` takes it. Other parts may reach into its box."""
    ids, confidence = read(part.box)
    labels = cv2.connectedComponents((ids == index).view(np.uint8))[1]
    own = labels == labels[0, part.first[1] - part.box.left]
    levels = np.zeros(part.box.grown(1).size, np.uint8)
    levels[1:-1, 1:-1] = own * np.maximum(confidence, 1)
    return levels


def _score(level: float) -> float:
    return round(float(level) / (LEVELS - 1), 3)
