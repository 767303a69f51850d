"""The layers of any vector file that GDAL reads, and how they lie on a map."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from eagle_d2.errors import InputError

from .source import Source


@dataclass(frozen=True)
class Layer:
    path: Path
    name: str
    system: Any  # None if it has none
    shapes: np.ndarray  # (N,) shapely geometries, or None where a feature has none
    fields: dict[str, np.ndarray]  # (N,) each

    def __str__(self) -> str:
        return str(self.path) if self.name == self.path.stem else f"{self.path}, layer {self.name}"

    def in_pixels(self, shapes: np.ndarray, source: Source) -> np.ndarray:
        """Shapes in this layer's system, in a map's (column, row)."""
        place: Any = source.place
        system = self.system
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
        return shapely.transform(shapes, lambda x, y: ~place.transform @ (x, y), interleaved=False)


def read_layers(path: Path, wanted: str) -> list[Layer]:
    """Those that have shapes. `wanted` says in a message what the file should have held."""
    import rasterio  # noqa: F401  (first, as it tells GDAL where PROJ's tables are)
    from pyogrio import errors, list_layers, raw

    layers = []
    try:
        for name, kind in list_layers(path):
            if kind is not None:
                about, _, packed, values = raw.read(path, name, force_2d=True)
                shapes = shapely.from_wkb(packed, on_invalid="fix")
                fields = dict(zip(about["fields"], values, strict=True))
                layers.append(Layer(path, name, about["crs"], shapes, fields))
    except (
        errors.DataSourceError, errors.DataLayerError, shapely.GEOSException, UnicodeDecodeError
    ) as error:  # fmt: skip
        raise InputError(f"{path}: cannot be read as {wanted} ({error})") from error
    return layers
