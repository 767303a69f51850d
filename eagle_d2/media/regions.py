"""Polygons that a user has drawn on a map, from any vector file that GDAL reads."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio import Affine, features

from eagle_d2.errors import InputError
from eagle_d2.storage import digest

from .box import Box
from .layers import Layer, read_layers
from .source import Source

_EXTENSIONS = (".gpkg", ".geojson", ".json", ".shp", ".zip", ".kml", ".kmz", ".fgb")
_NAME_FIELDS = ("name", "label", "title", "id")


@dataclass(frozen=True)
class Region:
    name: str
    outline: Any  # a shapely geometry, in a map's (column, row)

    @property
    def box(self) -> Box:
        left, top, right, bottom = self.outline.bounds
        return Box(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))

    def mask(self, box: Box) -> np.ndarray:
        """(h, w) bool: the pixels whose centres lie inside."""
        origin = Affine.translation(box.left, box.top)
        return features.geometry_mask([self.outline], box.size, origin, invert=True)


class RegionFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file() or path.suffix.lower() not in _EXTENSIONS:
            raise InputError(f"{path}: --area needs a file that ends in {', '.join(_EXTENSIONS)}.")
        self._layers: list[tuple[Layer, list[Any], np.ndarray]] = []  # with names and polygons
        for layer in read_layers(path, "polygons"):
            self._add(layer)
        if not self._layers:
            raise InputError(f"{path}: holds no polygon.")

    def _add(self, layer: Layer) -> None:
        shapes, columns = layer.shapes, {key.lower(): at for key, at in layer.fields.items()}
        names = next((columns[key] for key in _NAME_FIELDS if key in columns), [None] * len(shapes))
        for at in np.flatnonzero(~np.isfinite(shapely.length(shapes)) | shapely.is_empty(shapes)):
            raise InputError(f"{self.path}: its feature {at}, counted from 0, has no sound shape.")
        shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
        if len(kept := np.flatnonzero(shapely.area(shapes) > 0)):
            # A missing number is NaN, which differs from itself.
            named = [
                at if names[at] in (None, "") or names[at] != names[at] else names[at]
                for at in kept
            ]
            self._layers.append((layer, [*map(str, named)], shapes[kept]))

    def fingerprint(self) -> str:
        return digest(
            [(at.system, names, [*shapely.to_wkb(shapes)]) for at, names, shapes in self._layers]
        )

    def on(self, source: Source) -> list[Region]:
        """One for each polygon of the file, in its order, on the map or off it."""
        if source.place is None:
            raise InputError(f"{source.name}: is not georeferenced, so --area cannot lie on it.")
        regions: list[Region] = []
        for layer, names, shapes in self._layers:
            regions += map(Region, names, layer.in_pixels(shapes, source))
        if not any(region.box.overlap(Box.of(source.size)) for region in regions):
            raise InputError(f"{source.name}: none of the polygons of {self.path} lies on it.")
        return regions
