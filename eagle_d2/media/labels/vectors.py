"""Points, lines and polygons from a GIS, in any coordinate system."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from eagle_d2.classes import OTHER, name_key
from eagle_d2.errors import InputError

from ..footage import Shot
from ..layers import Layer, read_layers
from ..opening import may_be_raster, open_source
from .collector import Collector, Format, Sheet
from .labelme import picture_names
from .layering import within
from .marks import Shape
from .matching import Match, NoFit
from .parsing import reading

VECTORS = Format("GIS layers")
VECTOR_EXTENSIONS = (".geojson", ".gpkg", ".shp", ".fgb", ".kml", ".kmz")

_CLASS_HEADING = re.compile(r"(class|label|category)[ _-]?(name)?")
_CLASS_NUMBER = re.compile(r"(class|label|category)[ _-]?(id|value|code)")
# Columns that tell features apart, or style them.
_NO_CLASS = re.compile(
    r".*(\b|_)(id|uuid|guid|fid)|(fill|stroke|marker).*|colou?r|description|comments?|notes?"
    r"|source|altitudemode|icon|.*(date|time|timestamp)"
)


def is_geojson(content: Any) -> bool:
    return isinstance(content, dict) and content.get("type") in ("FeatureCollection", "Feature")


def read_vectors(paths: list[Path], class_field: str | None, collector: Collector) -> list[Path]:
    """A feature goes to every map on which it lies, unless its file names one by `imagePath`.

    Gives the files, with a shapefile's parts.
    """
    maps = _maps(collector.stills) if paths else []
    for path in paths:
        if not maps:
            collector.problems.append(f"{path}: is for a map, but no footage is georeferenced")
            continue
        layers = read_layers(path, "labels")
        content = _checked_geojson(path) if path.suffix.lower() in (".geojson", ".json") else {}
        with reading(path, "labels"), collector.fitting(path):
            own = maps
            if content.get("imagePath"):
                named = collector.index.find(*picture_names(path, content)).shot
                if not (own := [at for at in maps if at[0] == named]):
                    raise NoFit(f"is for {named.path}, which is not georeferenced")
            for layer in layers:
                _read_layer(layer, _class_names(layer, class_field), own, collector)
    parts = (at.with_suffix(end) for at in paths if at.suffix == ".shp" for end in (".dbf", ".prj"))
    return [*paths, *filter(Path.is_file, parts)]


def _checked_geojson(path: Path) -> dict[str, Any]:
    """GDAL silently skips a feature whose type is misspelt."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError:  # GDAL reads more than JSON, such as a feature on each line
        return {}
    with reading(path, "GeoJSON"):
        for at, feature in enumerate(content.get("features", ())):
            if feature.get("type") != "Feature":
                raise ValueError(f'feature {at}, counted from 0, needs "type": "Feature"')
    return content


def _read_layer(
    layer: Layer, names: list[str], maps: list[tuple[Shot, Any]], collector: Collector
) -> None:
    is_sound = np.isfinite(shapely.length(layer.shapes)) & ~shapely.is_empty(layer.shapes)
    is_named = np.array([bool(name) for name in names], bool)
    usable, placed, refusals = np.flatnonzero(is_sound & is_named), set[int](), []
    for shot, source in maps:
        try:
            shapes = layer.in_pixels(layer.shapes[usable], source)
        except InputError as error:  # it may well be for another of the maps
            refusals.append(error)
            continue
        near = shapely.intersects(shapely.envelope(shapes), shapely.box(0, 0, *source.size[::-1]))
        marks = []
        for at, shape in zip(usable[near], shapes[near], strict=True):
            for part in _parts(shape):
                if (inside := within(part, source.size)) is not None:
                    marks.append(Shape(collector.classes.label(names[at]), inside))
                    placed.add(at)
        if marks:
            collector.add(Sheet(layer.path, VECTORS, Match(shot), source.size, marks))
    if len(refusals) == len(maps):
        raise refusals[0]
    for left_out, reason in (
        (np.flatnonzero(~is_sound).tolist(), "without a shape"),
        (np.flatnonzero(is_sound & ~is_named).tolist(), "without a class"),
        (sorted({*usable} - placed), "off the map"),
    ):
        if left_out:
            shown = ", ".join(f"{at} {names[at]}".strip() for at in left_out[:5])
            collector.problems.append(
                f"{layer}: {len(left_out)} of {len(names)} features {reason} (counted from 0: "
                f"{shown}{', ...' * (len(left_out) > 5)})"
            )


def _maps(shots: list[Shot]) -> list[tuple[Shot, Any]]:
    """With their sources, closed: only their names, sizes and places are needed."""
    maps = []
    for shot in shots:
        if may_be_raster(shot.path):
            with open_source(shot.path, [1]) as source:
                if source.place is not None:
                    maps.append((shot, source))
    return maps


def _parts(shape: Any) -> list[Any]:
    """One valid geometry for each mark. The parts of a multipolygon are one object."""
    if shape.geom_type in ("GeometryCollection", "MultiPoint", "MultiLineString"):
        return [mark for part in shape.geoms if not part.is_empty for mark in _parts(part)]
    return [shapely.make_valid(shape, method="structure")]


def _class_names(layer: Layer, field: str | None) -> list[str]:
    """For each feature. A layer with no column of classes is one class, of the layer's name."""
    columns = {name: [*map(_text, values)] for name, values in layer.fields.items()}
    filled = [name for name, values in columns.items() if any(values)]
    if field is not None:
        for name in sorted(columns, key=lambda name: name != field):
            if name_key(name) == name_key(field):
                return _classes_in(name, columns[name])
        raise InputError(f"{layer}: has no field {field!r}, but {_choices(columns, filled)}.")
    texts = [name for name in filled if layer.fields[name].dtype == object]
    for candidates in (
        [name for name in texts if _CLASS_HEADING.fullmatch(name_key(name))],
        [name for name in filled if _CLASS_HEADING.fullmatch(name_key(name))],
        [name for name in texts if not _NO_CLASS.fullmatch(name_key(name))],
        [name for name in filled if _CLASS_NUMBER.fullmatch(name_key(name))],
    ):
        if len({tuple(columns[name]) for name in candidates}) > 1:
            raise InputError(
                f"{layer}: which field holds the classes? Pass --class-field with one of: "
                f"{_choices(columns, filled)}."
            )
        if candidates:
            return _classes_in(candidates[0], columns[candidates[0]])
    return [layer.name] * len(layer.shapes)


def _classes_in(field: str, values: list[str]) -> list[str]:
    """OpenStreetMap writes `building=yes` beside `building=house`, and both are buildings."""
    if "yes" not in values:
        return values
    return [{"": "", "no": OTHER}.get(value, field) for value in values]


def _choices(columns: dict[str, list[str]], names: list[str]) -> str:
    examples = (f"{name} (as {next(filter(None, columns[name]))[:30]!r})" for name in names)
    return ", ".join(examples) or "no filled field at all"


def _text(value: Any) -> str:
    if value is None or value != value:  # a missing number is NaN, which differs from itself
        return ""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value).strip()
