"""Carrying a key frame's probabilities to the frames around it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from .motion import Moved, difference, outside, sampled, sources_at
from .movers import Movers, small_regions

_TOLERANCE = 15  # of 255: a difference of colour at which a carried pixel counts for a third
# By that difference. The last is for what the key frame does not show at all.
_WEIGHTS = np.r_[np.exp(-((np.arange(255) / _TOLERANCE) ** 2)) + 0.02, 1e-3].astype(np.float32)
_AT_ONCE = 4  # channels; OpenCV moves that many for the price of one


class Link(NamedTuple):
    """From a frame to a key frame, at the size of the probabilities."""

    sources: np.ndarray  # (h, w, 2) float32: where each cell is in the key frame
    weights: np.ndarray  # (h, w) float32: about 1 where it looks the same there, and else near 0


class Carrier:
    def __init__(self, moved: Moved, probabilities: np.ndarray) -> None:
        self.moved, self.probabilities = moved, probabilities
        self._size = probabilities.shape[1:]
        self._picture = self._fitted(moved)

    def links(
        self, frames: Sequence[Moved], flows: Sequence[np.ndarray], to_last: np.ndarray
    ) -> Iterator[Link]:
        """Of frames that lead away from it. Their `flows` lead back, and `to_last` onwards."""
        last = sampled(self._fitted(frames[-1]), sources_at(to_last, self._size))
        movers = Movers(self._regions, self.moved.detail, difference(self._picture, last))
        for frame, flow in zip(frames, flows, strict=True):
            sources, picture = sources_at(flow, self._size), self._fitted(frame)
            vacated = movers.follow(sources, frame.detail)
            unlike = cv2.blur(difference(picture, sampled(self._picture, sources)), (3, 3))
            unlike[vacated | outside(sources)] = 255
            yield Link(sources, cv2.LUT(unlike, _WEIGHTS))

    def carried(self, link: Link) -> list[np.ndarray]:
        return [sampled(group, link.sources) for group in self.groups]

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """The probabilities as (h, w, 4) each. The last is filled up with zeros."""
        planes = list(self.probabilities)
        planes += [np.zeros_like(planes[0])] * (-len(planes) % _AT_ONCE)
        return [cv2.merge(planes[at : at + _AT_ONCE]) for at in range(0, len(planes), _AT_ONCE)]

    def mixed(
        self,
        first: Sequence[np.ndarray],
        second: Sequence[np.ndarray],
        weights: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:
        """The weighted mean of two sets of its `groups`, as (channels, h, w)."""
        # OpenCV adds 1e-5 to the sum of the weights, which must be lost in it.
        large = [1e4 * plane for plane in weights]
        blends = (cv2.blendLinear(*pair, *large) for pair in zip(first, second, strict=True))
        planes = [plane for blend in blends for plane in cv2.split(blend)]
        return np.stack(planes[: len(self.probabilities)])

    @cached_property
    def _regions(self) -> np.ndarray:
        return small_regions(self.probabilities)

    def _fitted(self, moved: Moved) -> np.ndarray:
        return cv2.resize(moved.detail, self._size[::-1])
