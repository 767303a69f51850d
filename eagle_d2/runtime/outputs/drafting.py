"""Outlines for labelling tools: with few points, and each one ring, as they know no holes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from rasterio import features

from eagle_d2.classes import IGNORE
from eagle_d2.media import Box
from eagle_d2.media.box import Size

from .outlines import traced

_MOST_CHANGED = 0.018  # of the pixels with data; under 2%, as tools differ in how they fill
_MOST_SIEVED = 0.05  # of one class's pixels
_FIRST_TOLERANCE = 1 / 300  # of the longer edge
_EXACT = 0.1  # a tolerance that drops only the points on a straight line


class Outline(NamedTuple):
    class_index: int
    points: np.ndarray  # (N, 2) x and y, from the top left corner of the first pixel
    has_holes: bool


def simplest_outlines(
    ids: np.ndarray,
    shape: Callable[[np.ndarray, np.ndarray], list[Outline]],
    paint: Callable[[list[Outline], Size], np.ndarray],
) -> list[Outline]:
    """Ever finer, until a tool would read nearly all the ids back.

    `shape` turns polygons and their class indices into its outlines, and `paint` fills those as
    it does. Exteriors come anticlockwise, and holes clockwise.
    """
    size, allowed = (ids.shape[0], ids.shape[1]), _MOST_CHANGED * np.count_nonzero(ids != IGNORE)
    for tolerance in _tolerances(size):
        kept = _without_specks(ids, tolerance)
        polygons, indices = traced(np.pad(kept, 1), Box.of(size), tolerance)
        outlines = shape(shapely.orient_polygons(polygons), indices)
        if np.count_nonzero(paint(outlines, size) != ids) <= allowed:
            break
    return outlines


def ring_points(ring: shapely.LinearRing) -> np.ndarray:
    """(N, 2), without the last, which repeats the first."""
    return shapely.get_coordinates(ring)[:-1]


def one_ring(index: int, outer: np.ndarray, holes: Sequence[np.ndarray]) -> Outline:
    """It reaches each hole along a slit of no width, and goes round it."""
    for hole in holes:
        start = _nearest(hole, outer[_nearest(outer, hole[0])])
        at = _nearest(outer, hole[start])
        outer = np.concatenate([outer[: at + 1], hole[start:], hole[: start + 1], outer[at:]])
    return Outline(index, outer, bool(holes))


def _without_specks(ids: np.ndarray, tolerance: float) -> np.ndarray:
    """They join their neighbour. A class of small things, such as people, loses only the least."""
    fine = _sieved(ids, tolerance**2)
    coarse = _sieved(fine, (2 * tolerance) ** 2)
    held, lost = (
        np.bincount(at, minlength=IGNORE + 1) for at in (fine.ravel(), fine[coarse != fine])
    )
    return np.where((lost > _MOST_SIEVED * held)[fine], fine, coarse)


def _sieved(ids: np.ndarray, fewest_pixels: float) -> np.ndarray:
    count = min(int(fewest_pixels), ids.size - 1)
    return features.sieve(ids, count, mask=ids != IGNORE) if count > 1 else ids


def _nearest(points: np.ndarray, to: np.ndarray) -> int:
    return int(np.hypot(*(points - to).T).argmin())


def _tolerances(size: Size) -> Iterator[float]:
    tolerance = max(size) * _FIRST_TOLERANCE
    while tolerance > 0.75:  # below that, no step of a staircase would go
        yield tolerance
        tolerance /= 1.3
    yield _EXACT
