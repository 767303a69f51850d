"""Small things that move on their own, such as cars and people, which a coarse flow passes over."""

import cv2
import numpy as np

from .motion import difference, sampled

_LEAST_CELLS, _LARGEST_SHARE = 3, 0.01  # of a region that is followed
_UNLIKE = 14  # of 255: a region whose colours differ by more on average is not the same thing
_LEAST_MOVE = 1  # cells, against the flow
_WINDOW, _LEVELS = (9, 9), 2  # of the Lucas-Kanade tracker


class Movers:
    """The regions of a key frame that the flow loses. Each is followed as one rigid piece."""

    def __init__(
        self, regions: np.ndarray, picture: np.ndarray, grey: np.ndarray, unexplained: np.ndarray
    ) -> None:
        """`regions` (h, w) are from `small_regions`, and `picture` has their size.

        `unexplained` (h, w) is its difference from a later or earlier frame, along the flow.
        """
        self._picture, self._grey = picture, grey
        is_lost = _means(unexplained.ravel(), regions.ravel()) > _UNLIKE
        is_lost[0] = False
        numbers = (np.cumsum(is_lost) * is_lost).astype(np.float32)[regions]
        # With a rim, as a region's outline lies between its own cells and the next.
        numbers = np.where(numbers > 0, numbers, cv2.dilate(numbers, np.ones((3, 3), np.uint8)))
        rows, columns = np.nonzero(numbers)
        self._cells = np.stack([columns, rows], 1)  # (N, 2) x and y
        self._owners = numbers[rows, columns].astype(int) - 1  # (N,)
        self._origins = np.stack([_means(axis, self._owners) for axis in (columns, rows)], 1)
        self._centres = self._origins  # (regions, 2) in the last frame
        self._steps: np.ndarray | None = None

    def follow(self, sources: np.ndarray, picture: np.ndarray, grey: np.ndarray) -> np.ndarray:
        """Into the next frame. Changes its `sources` (h, w, 2) where a mover now is.

        Gives (h, w) bool: where they still lead to a mover that has left.
        """
        size = sources.shape[:2]
        if not len(self._origins):
            return np.zeros(size, bool)
        if self._steps is None:
            self._steps = self._centres - sampled(sources, self._centres[None])[0]
        centres = self._tracked(self._centres + self._steps, grey, size)
        self._centres, self._steps, self._grey = centres, centres - self._centres, grey

        shifts = (centres - self._origins)[self._owners]
        cells = np.rint(self._cells + shifts).astype(int)
        inside = ((cells >= 0) & (cells < size[::-1])).all(1)
        columns, rows = cells.clip(0, np.subtract(size[::-1], 1)).T
        own = self._picture[self._cells[:, 1], self._cells[:, 0]]
        unlike = _means(
            difference(own[None], picture[rows, columns][None])[0] * inside, self._owners
        )
        by_flow = sampled(sources, centres[None])[0]
        moves = np.linalg.norm(by_flow - self._origins, axis=1) > _LEAST_MOVE
        chosen = (moves & (unlike < 2 * _UNLIKE))[self._owners]

        left = np.zeros(size, np.uint8)
        left[self._cells[chosen, 1], self._cells[chosen, 0]] = 255
        vacated = sampled(left, sources) > 127
        chosen &= inside
        sources[rows[chosen], columns[chosen]] = (cells - shifts)[chosen]
        vacated[rows[chosen], columns[chosen]] = False
        return vacated

    def _tracked(self, guesses: np.ndarray, grey: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        zoom = np.divide(grey.shape, size)[::-1].astype(np.float32)
        starts, ends = ((points + 0.5) * zoom - 0.5 for points in (self._centres, guesses))
        found, _, _ = cv2.calcOpticalFlowPyrLK(
            self._grey,
            grey,
            starts,
            ends,
            winSize=_WINDOW,
            maxLevel=_LEVELS,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        return (found + 0.5) / zoom - 0.5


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
