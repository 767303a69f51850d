"""Where a map's pixels lie on the ground."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import pyproj

_ELLIPSOID = pyproj.Geod(ellps="WGS84")


class GroundPixel(NamedTuple):
    """In metres on the ground, which in Web Mercator are not the map's own."""

    down: float
    across: float
    area: float


class Place:
    def __init__(self, transform: Any, crs: Any) -> None:
        """rasterio's: the affine map from (column, row), and the system, or None if unknown."""
        self.transform = transform
        self.crs: Any = crs or None

    def pixel_at(self, row: float, column: float) -> GroundPixel | None:
        """None without a system, or off the globe."""
        if self.crs is None:
            return None
        if not (self.crs.is_projected or self.crs.is_geographic):  # a site's own grid
            return self._flat_pixel(self._system.axis_info[0].unit_conversion_factor)
        steps = ((column, row), (column, row + 1), (column + 1, row))
        try:
            here, *neighbours = (self._to_degrees.transform(*self.transform @ at) for at in steps)
        except pyproj.exceptions.ProjError:  # as on another planet
            return None
        (south, _, down), (east, _, across) = (_ELLIPSOID.inv(*here, *to) for to in neighbours)
        area = down * across * abs(math.sin(math.radians(south - east)))
        return GroundPixel(down, across, area) if 0 < area < math.inf else None

    def degrees_at(self, row: float, column: float) -> tuple[float, float] | None:
        """Longitude and latitude. None without a system that lies on the globe."""
        if self.crs is None or not (self.crs.is_projected or self.crs.is_geographic):
            return None
        try:
            longitude, latitude = self._to_degrees.transform(*self.transform @ (column, row))
        except pyproj.exceptions.ProjError:
            return None
        return (longitude, latitude) if abs(latitude) <= 90 else None

    def likely_pixel(self) -> GroundPixel:
        """For want of a system, its units are taken as metres, or as degrees if they are tiny."""
        pixel = self._flat_pixel(1)
        if pixel.across > 1e-3 or abs(self.transform.f) >= 90:
            return pixel
        down, across, area = self._flat_pixel(111_200)
        narrowing = math.cos(math.radians(self.transform.f))
        return GroundPixel(down, across * narrowing, area * narrowing)

    def _flat_pixel(self, metres: float) -> GroundPixel:
        a, b, _, d, e, _ = (metres * value for value in self.transform[:6])
        return GroundPixel(math.hypot(b, e), math.hypot(a, d), abs(a * e - b * d))

    @cached_property
    def _system(self) -> pyproj.CRS:
        return pyproj.CRS(self.crs.to_wkt())

    @cached_property
    def _to_degrees(self) -> pyproj.Transformer:
        return pyproj.Transformer.from_crs(self._system, "EPSG:4326", always_xy=True)
