"""A result's objects: as a list for the folder's table, and as a layer of a map's GeoPackage."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eagle_d2.media import Box

from ..objects.finding import read_objects
from ..objects.found import Found
from ..objects.listing import row, writing_list
from ..objects.placing import placed
from .result import Result

_BATCH = 10_000
_NUMBERS = ("score", "square_metres", "longitude", "latitude")


def write_object_list(result: Result, path: Path) -> None:
    with writing_list(path, result.legend.counted.values()) as add:
        for found in _objects(result):
            add(row(found))


def write_object_layer(result: Result, path: Path) -> None:
    import shapely

    from .geopackage import Layer  # GDAL takes a moment to load, and photos need none

    layer = Layer(path, "objects", result.source)
    # The empty batch makes the layer of a map that has no objects.
    for batch in itertools.chain([()], itertools.batched(_objects(result), _BATCH)):
        top, left, bottom, right = np.reshape([one.box for one in batch], (-1, 4)).T
        fields = {
            field: np.array([getattr(one, field) for one in batch], float) for field in _NUMBERS
        }
        fields = {"class": np.array([one.name for one in batch], object), **fields}
        layer.add(shapely.box(left, top, right, bottom), fields)


def _objects(result: Result) -> Iterator[Found]:
    def read(box: Box) -> tuple[np.ndarray, np.ndarray]:
        return result.ids(box), result.confidence(box)

    source, counted = result.source, result.legend.counted
    for found in read_objects(read, source.size, result.boxes, counted, result.zoom):
        yield placed(found, source)
