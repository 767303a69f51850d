"""Polygons that a user has drawn on a map, from any vector file that GDAL reads."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
from rasterio import Affine, features

from eagle_d2.errors import InputError
from eagle_d2.storage import digest

from .box import Box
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
        import rasterio  # noqa: F401  (first, as it tells GDAL where PROJ's tables are)
        from pyogrio import errors, list_layers, raw

        self.path = path
        if not path.is_file() or path.suffix.lower() not in _EXTENSIONS:
            raise InputError(f"{path}: --area needs a file that ends in {', '.join(_EXTENSIONS)}.")
        self._layers: list[tuple[Any, list[Any], np.ndarray]] = []  # system, names, polygons
        try:
            for layer, kind in list_layers(path):
                if kind is not None:
                    about, _, shapes, fields = raw.read(path, layer, force_2d=True)
                    self._add(about, shapely.from_wkb(shapes, on_invalid="fix"), fields)
        except (errors.DataSourceError, errors.DataLayerError, shapely.GEOSException) as error:
            raise InputError(f"{path}: cannot be read as polygons ({error})") from error
        if not self._layers:
            raise InputError(f"{path}: holds no polygon.")

    def _add(self, about: dict[str, Any], shapes: np.ndarray, fields: list[np.ndarray]) -> None:
        columns = dict(zip(map(str.lower, about["fields"]), fields, strict=True))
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
            self._layers.append((about["crs"], [*map(str, named)], shapes[kept]))

    def fingerprint(self) -> str:
        return digest(
            [(crs, names, [*shapely.to_wkb(shapes)]) for crs, names, shapes in self._layers]
        )

    def on(self, source: Source) -> list[Region]:
        """One for each polygon of the file, in its order, on the map or off it."""
        if source.place is None:
            raise InputError(f"{source.name}: is not georeferenced, so --area cannot lie on it.")
        regions: list[Region] = []
        for system, names, shapes in self._layers:
            outlines = self._in_pixels(shapes, system, source)
            regions += map(Region, names, outlines)
        if not any(region.box.overlap(Box.of(source.size)) for region in regions):
            raise InputError(f"{source.name}: none of the polygons of {self.path} lies on it.")
        return regions

    def _in_pixels(self, shapes: np.ndarray, system: Any, source: Source) -> np.ndarray:
        place: Any = source.place
        if (system is None) != (place.crs is None):
            raise InputError(
                f"{self.path if system is None else source.name}: has no coordinate system, so the "
                "polygons cannot be laid on the map. Give it one, as with a .prj file."
            )
        if system is not None and (target := pyproj.CRS(place.crs.to_wkt())) != system:
            try:
                convert = pyproj.Transformer.from_crs(system, target, always_xy=True).transform
            except pyproj.exceptions.ProjError as error:
                raise InputError(
                    f"{self.path}: cannot be laid on {source.name} ({error})"
                ) from error
            shapes = shapely.transform(shapes, convert, interleaved=False)
        if not np.isfinite(shapely.get_coordinates(shapes)).all():
            raise InputError(
                f"{self.path}: its coordinates do not fit its system, {system}. GeoJSON without a "
                "`crs` is in longitude and latitude."
            )
        return shapely.transform(shapes, lambda x, y: ~place.transform * (x, y), interleaved=False)
