"""The black or white margin of a map that has no tag for it.

A margin is a large region of one pure colour that reaches the map's edge. A shadow is smaller, or
is not pure, or lies within the picture.
"""

import heapq
import math
from collections.abc import Callable

import cv2
import numpy as np

from .box import Box, Size
from .voids import Voids

Reader = Callable[[Box], np.ndarray]  # gives (3, h, w) uint8

_GRID_CELLS = 16_000_000
_LEAST_SHARE = 0.001  # of the map
# JPEG leaves noise in flat parts, and stronger ripples in the blocks that the margin cuts.
_NOISE, _RIPPLE, _RIPPLE_REACH = 2, 24, 16


class Margin:
    def __init__(self, size: Size, read: Reader, lossy: bool) -> None:
        self._whole, self._read, self._lossy = Box.of(size), read, lossy
        corners = [
            Box.of((1, 1)).moved(row, column)
            for row in (0, size[0] - 1)
            for column in (0, size[1] - 1)
        ]
        # Glare is pure white too, so a white margin must show itself in the corners.
        self.is_white = sum(int(read(at).min()) >= 255 - _NOISE * lossy for at in corners) > 2
        side = max(2 ** math.ceil(math.log2(self._whole.area / _GRID_CELLS) / 2), 4)
        self._step = (side, side)
        self._inside: np.ndarray = np.zeros(self._whole.coarsened(self._step).size, np.uint8)
        self._near = self._inside

    def is_pure(self, box: Box) -> bool:
        return bool(self._pure(self._read(box), _NOISE).all())

    def survey(self, cell: Size, pure: Voids | None) -> None:
        """Reads from the edge inwards, only as far as the colour goes."""
        whole, flat = self._whole, np.zeros_like(self._inside)
        waiting = [box for box in whole.cells(cell) if box.grown(1).overlap(whole) != box.grown(1)]
        seen = set(waiting)
        while waiting:
            box = heapq.heappop(waiting)  # from the top, as some formats are slow to go back
            cells = flat[box.coarsened(self._step).slices]
            if pure is not None and pure.cover(box):
                cells[:] = 1
            else:
                padding = [(0, -length % self._step[0]) for length in box.size]
                pixels = np.pad(self._pure(self._read(box), _NOISE), padding, "edge")
                shares = cv2.resize(
                    pixels.astype(np.float32), cells.shape[::-1], interpolation=cv2.INTER_AREA
                )
                cells[:] = shares > 1 - 1e-5
            if cells[[0, -1]].any() or cells[:, [0, -1]].any():
                for neighbour in set(box.grown(1).cells(cell, whole)) - seen:
                    seen.add(neighbour)
                    heapq.heappush(waiting, neighbour)
        self._inside = _reaching_the_edge(flat, self.is_white)
        reach = 2 + self._lossy * _RIPPLE_REACH // self._step[0]
        self._near = cv2.dilate(self._inside, np.ones((2 * reach + 1,) * 2, np.uint8))

    @property
    def share(self) -> float:
        return float(self._inside.mean())

    def cover(self, box: Box) -> bool:
        return bool(self._inside[box.coarsened(self._step).slices].all())

    def valid(self, box: Box, pixels: np.ndarray) -> np.ndarray | None:
        """(h, w) bool, given the box's pixels (3, h, w). None away from the margin."""
        cells, side = box.coarsened(self._step), self._step[0]
        if not (near := self._near[cells.slices]).any():
            return None
        own = box.moved(-cells.top * side, -cells.left * side)
        near = near.view(bool).repeat(side, 0).repeat(side, 1)[own.slices]
        return ~(near & self._pure(pixels, _RIPPLE))

    def _pure(self, pixels: np.ndarray, loss: int) -> np.ndarray:
        loss *= self._lossy
        return pixels.min(0) >= 255 - loss if self.is_white else pixels.max(0) <= loss


def _reaching_the_edge(flat: np.ndarray, at_a_corner: bool) -> np.ndarray:
    count, numbers, statistics, _ = cv2.connectedComponentsWithStats(flat, connectivity=4)
    regions = np.asarray(numbers, np.int32)
    kept = np.zeros(count, np.uint8)
    for edges in (
        [regions[[0, -1]][:, [0, -1]]] if at_a_corner else [regions[[0, -1]], regions[:, [0, -1]]]
    ):
        kept[edges] = 1
    kept &= statistics[:, cv2.CC_STAT_AREA] >= _LEAST_SHARE * flat.size
    kept[0] = 0  # the picture
    return kept[regions]
