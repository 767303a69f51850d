"""Small things that move on their own, such as cars and people, which a coarse flow passes over."""

from collections.abc import Iterable

import cv2
import numpy as np

from .motion import difference, places, sampled

_LEAST_CELLS, _LARGEST_SHARE = 3, 0.01  # of a region that is followed
# Mean differences of colour, of 255: the flow has lost a region, and so has the search for it.
_LOST, _GONE = 10, 28
_SAMPLES = 32  # cells of each region, by whose colours it is found
_SHARES = np.arange(_SAMPLES) * 0.618034 % 1  # even steps could hit the same columns in every row
_SURPRISE = 1.5  # of 255: what it costs to be one cell away from the expected place
# Ever finer grids of places to try, as their reach and spacing in cells.
_FIRST_SEARCH, _SEARCHES = (8, 2), ((1, 1), (0.35, 0.35))


class Movers:
    """The regions of a key frame that the flow loses. Each is followed as one rigid piece.

    It is always compared with the key frame itself, so errors do not add up.
    """

    def __init__(self, regions: np.ndarray, detail: np.ndarray, unexplained: np.ndarray) -> None:
        """`regions` (h, w) are from `small_regions`, and `detail` is the key frame at any size.

        `unexplained` (h, w) is its difference from a later or earlier frame, along the flow.
        """
        self._zoom = np.divide(detail.shape[:2], regions.shape)[::-1].astype(np.float32)
        inner = np.flatnonzero(regions)
        is_lost = _means(unexplained.ravel()[inner], regions.ravel()[inner]) > _LOST
        self._count = int(is_lost.sum())
        if not self._count:
            return
        numbers = (np.cumsum(is_lost) * is_lost).astype(np.float32)[regions]
        cells, owners = _cells_of(numbers)
        sizes = np.bincount(owners)[:, None]
        chosen = sizes.cumsum(0) - sizes + _SHARES * sizes
        by_owner = cells[owners.argsort(kind="stable")].astype(np.float32)
        self._points = by_owner[chosen.astype(int)]  # (regions, samples, 2)
        self._colours = sampled(detail, self._in_detail(self._points))
        # With a rim, as a region's outline lies between its own cells and the next.
        rimmed = np.where(numbers > 0, numbers, cv2.dilate(numbers, np.ones((3, 3), np.uint8)))
        self._cells, self._owners = _cells_of(rimmed)
        self._origins = self._points.mean(1)
        self._shifts = np.zeros_like(self._origins)  # (regions, 2) from the key frame to the last
        self._steps: np.ndarray | None = None

    def follow(self, sources: np.ndarray, detail: np.ndarray) -> np.ndarray:
        """Into the next frame. Changes its `sources` (h, w, 2) where a mover now is.

        Gives (h, w) bool: where they still lead to a mover that has left.
        """
        size = sources.shape[:2]
        if not self._count:
            return np.zeros(size, bool)
        if self._steps is None:
            by_flow = self._origins - sampled(sources, self._origins[None])[0]
            shifts, unlike = self._found(by_flow, detail, (_FIRST_SEARCH, *_SEARCHES))
            self._steps = shifts
        else:
            shifts, unlike = self._found(self._shifts + self._steps, detail, _SEARCHES)
            self._steps = (self._steps + shifts - self._shifts) / 2
        self._shifts = shifts

        chosen = (unlike < _GONE)[self._owners]
        cells, shifts = self._cells[chosen], shifts[self._owners[chosen]]
        left = np.zeros(size, np.uint8)
        left[cells[:, 1], cells[:, 0]] = 255
        vacated = sampled(left, sources, cv2.INTER_NEAREST) > 0
        cells = np.rint(cells + shifts).astype(int)
        inside = ((cells >= 0) & (cells < size[::-1])).all(1)
        columns, rows = cells[inside].T
        sources[rows, columns], vacated[rows, columns] = (cells - shifts)[inside], False
        return vacated

    def _found(
        self, shifts: np.ndarray, detail: np.ndarray, searches: Iterable[tuple[float, float]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The shifts near those given at which the colours fit best, and their differences."""
        each = np.arange(self._count)
        for reach, spacing in searches:
            side = 2 * round(reach / spacing) + 1
            offsets = spacing * places((side, side)).reshape(-1, 2) - reach
            starts = self._in_detail(self._points + shifts[:, None]).view(np.complex64)[..., 0]
            # As complex numbers, since NumPy is slow along an axis of two.
            tried = starts[:, None] + (offsets * self._zoom).view(np.complex64)
            seen = sampled(detail, tried.reshape(self._count, -1, 1).view(np.float32))
            unlike = difference(seen, np.tile(self._colours, (1, len(offsets), 1)))
            unlike = unlike.reshape(self._count, -1, _SAMPLES).mean(2, np.float32)
            best = (unlike + _SURPRISE * np.hypot(*offsets.T)).argmin(1)
            shifts = shifts + offsets[best]
        return shifts, unlike[each, best]

    def _in_detail(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) * self._zoom - 0.5


def _cells_of(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The x and y (N, 2) of each cell that has a number, and that number less 1."""
    rows, columns = np.nonzero(numbers > 0)
    return np.stack([columns, rows], 1), numbers[rows, columns].astype(int) - 1


def small_regions(probabilities: np.ndarray) -> np.ndarray:
    """(h, w) int32: a number from 1 for each small connected part of any class, and else 0."""
    top = probabilities.max(0)
    regions, count = np.zeros(top.shape, np.int32), 0
    for channel in probabilities:
        if (wins := channel == top).any():
            _, parts, facts, _ = cv2.connectedComponentsWithStats(wins.view(np.uint8))
            cells = facts[1:, cv2.CC_STAT_AREA]
            is_small = np.r_[False, (cells >= _LEAST_CELLS) & (cells <= _LARGEST_SHARE * top.size)]
            numbers = ((count + np.cumsum(is_small)) * is_small).astype(np.int32)
            np.maximum(regions, numbers.take(parts), out=regions)
            count += int(is_small.sum())
    return regions


def _means(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Of each owner's values, as float32."""
    return (np.bincount(owners, values) / np.bincount(owners).clip(1)).astype(np.float32)
