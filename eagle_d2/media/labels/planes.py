"""Whole masks that are decoded when needed, and stretched over their pictures."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from ..box import Box, Size
from .marks import nearest

Decode = Callable[[], np.ndarray]  # gives (H, W) uint8, at any size


def stretched(decode: Decode, size: Size) -> Callable[[Box], np.ndarray]:
    """A function from a box of a picture of that size to the plane's values there."""
    return partial(_window, decode, size)


def _window(decode: Decode, size: Size, box: Box) -> np.ndarray:
    plane = _decoded(decode)
    if plane.shape == size:
        return plane[box.slices]
    rows, columns = map(nearest, plane.shape, size)
    return plane[np.ix_(rows[box.top : box.bottom], columns[box.left : box.right])]


@lru_cache(maxsize=4)  # a picture is read box by box
def _decoded(decode: Decode) -> np.ndarray:
    return decode()
