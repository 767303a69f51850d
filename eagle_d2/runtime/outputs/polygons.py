"""A result as polygons in a GeoPackage."""

import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import shapely
from rasterio import Affine

from eagle_d2.classes import IGNORE
from eagle_d2.errors import WriteError
from eagle_d2.media import Box

from ..areas import pixel_square_metres
from .outlines import traced
from .result import Result

# After rasterio, which tells GDAL where PROJ's tables are.
from pyogrio import errors, raw  # isort: skip

_TOLERANCE = 1.5  # pixels


def write_polygons(result: Result, path: Path) -> None:
    """Each part is traced alone, and polygons that reach a part's border are joined at the end."""
    cut: dict[int, list[np.ndarray]] = defaultdict(list)
    _append(result, path, np.zeros(0, object), np.zeros(0, int))
    for box in result.boxes:
        polygons, ids = _traced(result, box)
        left, top, right, bottom = shapely.bounds(polygons).T
        inner = (top > box.top) & (left > box.left) & (bottom < box.bottom) & (right < box.right)
        _append(result, path, polygons[inner], ids[inner])
        for index in np.unique(ids[~inner]):
            cut[index].append(polygons[~inner & (ids == index)])
    for index, parts in cut.items():
        joined = shapely.get_parts(shapely.disjoint_subset_union_all(np.concatenate(parts)))
        _append(result, path, joined, np.full(len(joined), index))


def _traced(result: Result, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Polygons in (column, row), and their class indices. Its neighbours' pixels frame it."""
    framed = np.full(box.grown(1).size, IGNORE, np.uint8)
    known = box.grown(1).overlap(Box.of(result.source.size))
    assert known is not None
    framed[known.within(box.grown(1)).slices] = result.ids(known)
    polygons, ids = traced(framed, box, _TOLERANCE)
    return polygons[ids < IGNORE], ids[ids < IGNORE]


def _append(result: Result, path: Path, polygons: np.ndarray, ids: np.ndarray) -> None:
    place = result.source.place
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
    # A GIS shows a plain photo with its rows running down from zero.
    transform = Affine.scale(1, -1) if place is None else place.transform
    placed = shapely.transform(polygons, lambda x, y: transform @ (x, y), interleaved=False)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            raw.write(
                str(path),
                shapely.to_wkb(placed),
                [np.array(result.legend.classes, object)[ids], square_metres.astype(float)],
                ["class", "square_metres"],
                layer="polygons",
                driver="GPKG",
                geometry_type="Polygon",
                crs=place.crs.to_wkt() if place and place.crs else None,
                append=path.exists(),
                dataset_options={"VERSION": "1.2"},  # older programs warn of any newer one
            )
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise WriteError(path.parent, error) from error
