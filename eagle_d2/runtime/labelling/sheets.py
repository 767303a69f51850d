"""The label file of one picture: LabelMe's JSON for a photo, and GeoJSON for a map.

Records are kept as they were read, so what another tool added to a file stays in it.
"""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyproj
import shapely

from eagle_d2.errors import InputError
from eagle_d2.media import open_source
from eagle_d2.media.box import Size
from eagle_d2.media.labels.labelme import VERSION, shape_geometries
from eagle_d2.media.labels.parsing import class_name, stated_size
from eagle_d2.media.opening import displayed_size, may_be_raster
from eagle_d2.media.place import Place
from eagle_d2.storage import write_text

Record = dict[str, Any]


class Sheet(ABC):
    """Geometries are shapely's, in the picture's (x, y)."""

    suffix: str
    _list: str  # the member that holds the records

    def __init__(self, size: Size, content: Record) -> None:
        self.size, self._content = size, content
        self.path: Path | None = None  # once it has a file
        self._seen: bytes | None = None

    def load(self, path: Path, text: bytes) -> list[Record]:
        self.path, self._seen, self._content = path, text, json.loads(text)
        return list(self._content[self._list])

    def check_unchanged(self) -> None:
        if self.path and self._seen != (self.path.read_bytes() if self.path.exists() else None):
            raise InputError(
                f"Another program has changed {self.path}. Start `eagle-d2 label` again to read it."
            )

    def save(self, picture: Path, records: Sequence[Record]) -> None:
        assert self.path is not None
        if not records:
            self.path.unlink(missing_ok=True)
            self._seen = None
            return
        way = Path(os.path.relpath(picture.parent.resolve(), self.path.parent.resolve()))
        own = {"imagePath": (way / picture.name).as_posix(), self._list: records}
        write_text(self.path, json.dumps(self._content | own))
        self._seen = self.path.read_bytes()

    @abstractmethod
    def name_of(self, record: Record) -> str: ...

    @abstractmethod
    def named(self, record: Record, name: str) -> Record: ...

    @abstractmethod
    def geometry_of(self, record: Record) -> Any: ...

    @abstractmethod
    def record_of(self, geometry: Any) -> Record:
        """Of a point or a line, still without a name."""


class _LabelMe(Sheet):
    suffix, _list = ".json", "shapes"

    def __init__(self, size: Size) -> None:
        sizes = {"imageHeight": size[0], "imageWidth": size[1]}
        super().__init__(size, {"version": VERSION, "flags": {}, "imageData": None} | sizes)

    def load(self, path: Path, text: bytes) -> list[Record]:
        records = super().load(path, text)
        drawn = stated_size(self._content.get("imageHeight"), self._content.get("imageWidth"))
        if drawn not in (None, self.size):
            raise ValueError(f"its picture no longer has {drawn[1]}x{drawn[0]} pixels")
        return records

    def name_of(self, record: Record) -> str:
        return class_name(record["label"])

    def named(self, record: Record, name: str) -> Record:
        return record | {"label": name}

    def geometry_of(self, record: Record) -> Any:
        parts = [*shape_geometries(record)]
        return parts[0] if len(parts) == 1 else shapely.union_all(parts)

    def record_of(self, geometry: Any) -> Record:
        points = shapely.get_coordinates(geometry).tolist()
        kind = "point" if len(points) == 1 else "linestrip"
        return {"points": points, "group_id": None, "shape_type": kind, "flags": {}}


class _GeoJson(Sheet):
    suffix, _list = ".geojson", "features"

    def __init__(self, size: Size, place: Place) -> None:
        super().__init__(size, {"type": "FeatureCollection"})
        self._place = place
        self._to_map = self._from("OGC:CRS84")

    def load(self, path: Path, text: bytes) -> list[Record]:
        records = super().load(path, text)
        if system := self._content.get("crs"):  # as a GIS may have saved it
            try:
                self._to_map = self._from(system["properties"]["name"])
            except pyproj.exceptions.ProjError as error:
                raise ValueError(error) from error
        return records

    def _from(self, system: str) -> pyproj.Transformer:
        return pyproj.Transformer.from_crs(system, self._place.crs.to_wkt(), always_xy=True)

    def name_of(self, record: Record) -> str:
        return class_name(record["properties"]["class"])

    def named(self, record: Record, name: str) -> Record:
        return record | {"properties": record.get("properties", {}) | {"class": name}}

    def geometry_of(self, record: Record) -> Any:
        geometry = shapely.transform(
            shapely.geometry.shape(record["geometry"]),
            lambda x, y: ~self._place.transform @ self._to_map.transform(x, y),
            interleaved=False,
        )
        return shapely.make_valid(geometry, method="structure")

    def record_of(self, geometry: Any) -> Record:
        def from_pixels(x: Any, y: Any) -> tuple[Any, Any]:
            east, north = self._place.transform @ (x, y)
            return self._to_map.transform(east, north, direction="INVERSE")

        placed = shapely.transform(geometry, from_pixels, interleaved=False)
        return {"type": "Feature", "geometry": shapely.geometry.mapping(placed)}


def blank_sheet(picture: Path, suffix: str | None = None) -> Sheet:
    """Of the kind that a `suffix` names. GeoJSON can only hold a map that lies on the globe."""
    if suffix != _LabelMe.suffix and may_be_raster(picture):
        with open_source(picture, [1]) as source:
            if source.place is not None and source.place.degrees_at(0, 0) is not None:
                return _GeoJson(source.size, source.place)
    if suffix == _GeoJson.suffix:
        raise ValueError(f"{picture} is not georeferenced")
    return _LabelMe(displayed_size(picture))
