"""The objects in one picture's class indices, whatever its size."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from eagle_d2.classes import name_key
from eagle_d2.media import Box
from eagle_d2.media.box import Size

from ..trust import LEVELS
from .found import Found
from .parts import Part, PartFinder
from .splitting import split_at_necks, split_group

Read = Callable[[Box], tuple[np.ndarray, np.ndarray]]  # ids and confidence, both (h, w) uint8

CELL = (4096, 4096)  # a 4K frame is one
_LARGEST_SPLIT = 2048 * 2048  # pixels of a part's box
# A thing has a pixel that is this sure, or else as sure as the surest quarter of the picture.
_SURE, _SUREST_SHARE = 0.99, 0.25
# Or else it leaves at most that many times the usual doubt of its class, but is at least that sure.
_MOST_DOUBT, _LEAST_SURE = 5, 0.7
# A network blurs what it sees in fewer pixels than this, and is never so sure of it.
_BLURRED_PIXELS, _SURE_IF_BLURRED = 300, 0.9
_FEWEST_PIXELS = 9  # fewer have no shape
_SMALLEST = 0.2  # of the median area of the sure things of its class


class _Bar(NamedTuple):
    """What tells a thing from a speck."""

    sure: int  # a level of confidence
    zoom: float

    def is_met(self, peak: int, area: int) -> bool:
        is_blurred = area * self.zoom**2 < _BLURRED_PIXELS
        least = min(self.sure, _SURE_IF_BLURRED * LEVELS) if is_blurred else self.sure
        return peak >= least and area >= _FEWEST_PIXELS

    def usual_area(self, sizes: Sequence[tuple[int, int]]) -> float:
        """From peaks and areas."""
        sure = [area for peak, area in sizes if peak >= self.sure]
        return statistics.median(sure or [area for _, area in sizes] or [0])


def objects_in(
    ids: np.ndarray, confidence: np.ndarray, names: Mapping[int, str], zoom: float = 1
) -> list[Found]:
    """Of a picture that is held whole, and that the network saw resized by the factor `zoom`.

    `names` are those of the wanted class indices.
    """

    def read(box: Box) -> tuple[np.ndarray, np.ndarray]:
        return ids[box.slices], confidence[box.slices]

    size = (ids.shape[0], ids.shape[1])
    return list(read_objects(read, size, [Box.of(size)], names, zoom))


def read_objects(
    read: Read,
    size: Size,
    filled: Iterable[Box],
    names: Mapping[int, str],
    zoom: float = 1,
    cell: Size = CELL,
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
            bar = _Bar(min(sure, _level_for_class(parts)), zoom)
            parts = [part for part in parts if bar.is_met(part.peak, part.area)]
            yield from _objects(read, parts, index, names[index], bar)


def _sure_level(counts: np.ndarray) -> int:
    """From the number of pixels at each level of confidence. Those at 0 hold no data."""
    below = counts[1:].cumsum()
    return min(int(below.searchsorted((1 - _SUREST_SHARE) * below[-1])) + 1, round(_SURE * LEVELS))


def _level_for_class(parts: Sequence[Part]) -> int:
    """A model may be less sure of a whole class. Its parts count by their areas."""
    if not parts:
        return LEVELS
    peaks, areas = [part.peak for part in parts], [part.area for part in parts]
    usual = np.quantile(peaks, 0.5, weights=areas, method="inverted_cdf")
    return round(max(LEVELS - 1 - _MOST_DOUBT * (LEVELS - 1 - usual), _LEAST_SURE * LEVELS))


def _objects(read: Read, parts: Sequence[Part], index: int, name: str, bar: _Bar) -> list[Found]:
    usual = bar.usual_area([(part.peak, part.area) for part in parts])
    split = partial(split_group, usual_area=usual) if _are_people(name) else split_at_necks
    things = [one for part in parts for one in _things_in(read, part, index, split)]
    things = [one for one in things if bar.is_met(one.peak, one.area)]
    least = _SMALLEST * bar.usual_area([(one.peak, one.area) for one in things])
    return [
        Found(name, one.box, one.area, round(one.total / one.area / (LEVELS - 1), 3))
        for one in things
        if one.area >= least
    ]


def _are_people(name: str) -> bool:
    return name_key(name).removesuffix("s") in ("person", "people", "pedestrian", "human")


def _things_in(
    read: Read, part: Part, index: int, split: Callable[[np.ndarray], np.ndarray]
) -> Iterator[Part]:
    if part.box.area > _LARGEST_SPLIT:
        yield part
        return
    levels = _levels(read, part, index)
    numbers = split(levels)
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
        own = levels[rows, columns][numbers[rows, columns] == number]
        box = Box(rows.start, columns.start, rows.stop, columns.stop)
        box = box.moved(part.box.top - 1, part.box.left - 1)
        yield part._replace(box=box, area=len(own), total=int(own.sum()), peak=int(own.max()))


def _levels(read: Read, part: Part, index: int) -> np.ndarray:
    """Its confidence, as `splitting` takes it. Other parts may reach into its box."""
    ids, confidence = read(part.box)
    labels = cv2.connectedComponents((ids == index).view(np.uint8))[1]
    own = labels == labels[0, part.first[1] - part.box.left]
    levels = np.zeros(part.box.grown(1).size, np.uint8)
    levels[1:-1, 1:-1] = own * np.maximum(confidence, 1)
    return levels
