"""A video's frame with its masks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

LONGEST_GAP = 1.0  # seconds between key frames


class Key(NamedTuple):
    """What is known of a frame that the network has seen."""

    probabilities: np.ndarray  # (channels, h, w) uint8, at the network's own resolution
    counts: np.ndarray  # (classes, LEVELS) for `Trust`, from this frame alone


@dataclass
class MaskedFrame:
    """Its masks are brought to the image's size when they are first asked for."""

    image: np.ndarray  # (H, W, 3) uint8 RGB
    seconds: float  # since the video's first frame
    number: int
    probabilities: np.ndarray  # (channels, h, w) uint8
    indices: np.ndarray  # (channels,) uint8: the class of each
    key: Key  # its own, or the next
    is_key: bool = False
    flow: np.ndarray | None = None  # coarse, to the frame before; None at first and after a cut

    @cached_property
    def ids(self) -> np.ndarray:
        """(H, W) uint8 class indices."""
        # A channel that is nowhere near the top cannot win between the cells either.
        near_top = self.probabilities > self._top // 2
        channels = np.flatnonzero(near_top.any((1, 2))).tolist() or [0]
        top = self._enlarged(self.probabilities[channels[0]])
        ids = np.full_like(top, self.indices[channels[0]])
        for channel in channels[1:]:
            own = self._enlarged(self.probabilities[channel])
            wins = cv2.compare(own, top, cv2.CMP_GT)
            cv2.copyTo(np.full_like(ids, self.indices[channel]), wins, ids)
            cv2.max(own, top, top)
        return ids

    @cached_property
    def confidence(self) -> np.ndarray:
        """(H, W) uint8: 255 times the top probability, and at least 1."""
        return self._enlarged(self._top.clip(1))

    @cached_property
    def _top(self) -> np.ndarray:
        return self.probabilities.max(0)

    def _enlarged(self, plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane, self.image.shape[1::-1])


Watcher = Callable[[MaskedFrame], None]
