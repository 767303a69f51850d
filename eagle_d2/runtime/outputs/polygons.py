"""A result as polygons in a GeoPackage."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import shapely

from eagle_d2.classes import IGNORE
from eagle_d2.media import Box

from ..areas import pixel_square_metres
from .geopackage import Layer
from .outlines import traced
from .result import Result

_TOLERANCE = 1.5  # pixels


def write_polygons(result: Result, path: Path) -> None:
    """Each part is traced alone, and polygons that reach a part's border are joined at the end."""
    cut: dict[int, list[np.ndarray]] = defaultdict(list)
    layer = Layer(path, "polygons", result.source)
    _append(result, layer, np.zeros(0, object), np.zeros(0, int))
    for box in result.boxes:
        polygons, ids = _traced(result, box)
        left, top, right, bottom = shapely.bounds(polygons).T
        inner = (top > box.top) & (left > box.left) & (bottom < box.bottom) & (right < box.right)
        _append(result, layer, polygons[inner], ids[inner])
        for index in np.unique(ids[~inner]):
            cut[index].append(polygons[~inner & (ids == index)])
    for index, parts in cut.items():
        joined = shapely.get_parts(shapely.disjoint_subset_union_all(np.concatenate(parts)))
        _append(result, layer, joined, np.full(len(joined), index))


def _traced(result: Result, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Polygons in (column, row), and their class indices. Its neighbours' pixels frame it."""
    framed = np.full(box.grown(1).size, IGNORE, np.uint8)
    known = box.grown(1).overlap(Box.of(result.source.size))
    assert known is not None
    framed[known.within(box.grown(1)).slices] = result.ids(known)
    polygons, ids = traced(framed, box, _TOLERANCE)
    return polygons[ids < IGNORE], ids[ids < IGNORE]


def _append(result: Result, layer: Layer, polygons: np.ndarray, ids: np.ndarray) -> None:
    square_metres = shapely.area(polygons)
    if len(polygons):
        # Within one cell, a pixel's area on the ground hardly changes.
        centres = shapely.get_coordinates(shapely.centroid(polygons))
        cells, cell_of = np.unique(centres // 256, axis=0, return_inverse=True)
        sizes = [
            pixel_square_metres(result.source, Box.of((256, 256)).moved(row, column)) or np.nan
            for column, row in (256 * cells).astype(int).tolist()
        ]
        square_metres *= np.array(sizes)[cell_of.ravel()]
    names = np.array(result.legend.classes, object)[ids]
    layer.add(polygons, {"class": names, "square_metres": square_metres.astype(float)})
