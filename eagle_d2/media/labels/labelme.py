"""LabelMe's JSON, one file for each image. AnyLabeling and X-AnyLabeling write it too."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

from .canvas import Canvas
from .collector import Collector, Format, Sheet
from .marks import line, outline, polygon
from .parsing import class_name, coordinates, reading, stated_size

LABELME = Format("LabelMe")
VERSION = "5.5.0"  # of LabelMe, in the files that are written for it
_OUTLINES = ("polygon", "rotation", "oriented_rectangle", "quadrilateral")


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def read_labelme(path: Path, content: dict[str, Any], collector: Collector) -> None:
    with reading(path, "LabelMe JSON"), collector.fitting(path):
        shapes = [
            (class_name(shape["label"]), geometry)
            for shape in content["shapes"]
            for geometry in shape_geometries(shape)
        ]
        drawn = stated_size(content.get("imageHeight"), content.get("imageWidth"))
        match = collector.index.find(*picture_names(path, content))
        canvas = Canvas.of(match.shot, drawn)
        marks = collector.placed(path, canvas, shapes)
        collector.add(Sheet(path, LABELME, match, canvas.size, marks))


def picture_names(path: Path, content: dict[str, Any]) -> list[str]:
    """Files that are renamed in pairs keep the old name inside, so its own name comes first."""
    named = str(content.get("imagePath") or "").replace("\\", "/")
    names = [str(path.absolute().parent / named)] if named else []
    if not names or Path(names[0]).stem != path.stem:
        names.insert(0, str(path.absolute().with_suffix("")))
    return names


def shape_geometries(shape: dict[str, Any]) -> Iterator[Any]:
    kind, points = shape.get("shape_type") or "polygon", coordinates(shape["points"])
    if kind in _OUTLINES or (kind == "rectangle" and len(points) == 4):
        yield polygon(points)
    elif kind == "rectangle":
        (left, top), (right, bottom) = points
        yield polygon([(left, top), (right, top), (right, bottom), (left, bottom)])
    elif kind == "circle":
        centre, rim = shapely.points(points)
        yield centre if centre == rim else centre.buffer(centre.distance(rim), quad_segs=32)
    elif kind in ("line", "linestrip"):
        yield line(points)
    elif kind in ("point", "points"):
        yield from shapely.points(points)
    elif kind == "mask":
        yield from _traced(shape["mask"], points.min(0).astype(int))
    else:
        raise ValueError(f"the shape type {kind!r} is unknown")


def _traced(encoded: str, corner: np.ndarray) -> Iterator[Any]:
    """The exact outline of a PNG in base 64, whose top left corner lies there."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded))) as image:
            inside = np.atleast_3d(np.asarray(image))[..., 0] > 0
    except Exception as error:  # damaged bytes surface as almost any type
        raise ValueError(f"a shape's mask is damaged: {error}") from error
    if inside.any():
        yield outline(inside, *corner)
