"""Layers of a GeoPackage, written a batch at a time."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely
from rasterio import Affine

from eagle_d2.errors import WriteError
from eagle_d2.media import Source

# After rasterio, which tells GDAL where PROJ's tables are.
from pyogrio import errors, list_layers, raw  # isort: skip

_ERRORS = (errors.DataSourceError, errors.DataLayerError)


class Layer:
    """Its first batch replaces any layer of that name. The file's other layers stay."""

    def __init__(self, path: Path, name: str, source: Source) -> None:
        self._path, self._name, self._place = path, name, source.place
        self._is_begun = False

    def add(self, polygons: np.ndarray, fields: Mapping[str, np.ndarray]) -> None:
        """The polygons are in the source's (column, row)."""
        place = self._place
        # A GIS shows a plain photo with its rows running down from zero.
        transform = Affine.scale(1, -1) if place is None else place.transform
        placed = shapely.transform(polygons, lambda x, y: transform @ (x, y), interleaved=False)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "'crs' was not provided")
                raw.write(
                    str(self._path),
                    shapely.to_wkb(placed),
                    list(fields.values()),
                    list(fields),
                    layer=self._name,
                    driver="GPKG",
                    geometry_type="Polygon",
                    crs=place.crs.to_wkt() if place and place.crs else None,
                    append=self._is_begun,
                    dataset_options={"VERSION": "1.2"},  # older programs warn of any newer one
                )
        except _ERRORS as error:
            raise WriteError(self._path.parent, error) from error
        self._is_begun = True


def lacks_layer(path: Path, name: str) -> bool:
    """A file that cannot be opened is left to its owner, as a GIS may have locked it."""
    try:
        return name not in list_layers(path)[:, 0]
    except _ERRORS:
        return not path.exists()
