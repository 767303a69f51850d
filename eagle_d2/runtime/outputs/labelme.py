"""A result as a draft for LabelMe, which paints each shape over those before it."""

import json
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw

from eagle_d2.classes import IGNORE
from eagle_d2.media.box import Size
from eagle_d2.media.labels.labelme import VERSION

from .drafting import Outline, one_ring, ring_points, simplest_outlines
from .result import Result
from .seal import DESCRIPTION, write_sealed

# LabelMe's converters cut coordinates to whole numbers and paint the outline too. So a point on a
# pixel's corner is moved just inside its shape.
_INSET = 0.05


def write_labelme(result: Result, path: Path) -> None:
    shapes = [
        {
            "label": result.legend.classes[index],
            "points": points.round(2).tolist(),
            "group_id": None,
            "shape_type": "polygon",
            "flags": {},
        }
        for index, points, _ in simplest_outlines(result.all_ids(), _stacked, _painted)
    ]
    content: dict[str, Any] = {
        "version": VERSION,
        "description": DESCRIPTION,
        "flags": {},
        "imagePath": f"{PurePosixPath(result.stem).name}.jpg",
        "imageData": None,
        "imageHeight": result.source.size[0],
        "imageWidth": result.source.size[1],
        "shapes": shapes,
    }
    write_sealed(path, [json.dumps(content)[1:-1]])


def _stacked(polygons: np.ndarray, indices: np.ndarray) -> list[Outline]:
    """The largest first, so that what lies in a hole covers it. Only missing data needs a slit."""
    voids = shapely.STRtree(shapely.point_on_surface(polygons[indices == IGNORE]))
    areas = shapely.area(shapely.polygons(shapely.get_exterior_ring(polygons)))
    outlines = []
    for at in np.argsort(-areas, kind="stable"):
        if indices[at] != IGNORE:
            holes = [
                _inset(ring)
                for ring in polygons[at].interiors
                if voids.query(shapely.Polygon(ring), "contains").size
            ]
            outlines.append(one_ring(int(indices[at]), _inset(polygons[at].exterior), holes))
    return outlines


def _inset(ring: shapely.LinearRing) -> np.ndarray:
    points = ring_points(ring)
    ahead = np.roll(points, -1, 0) - points
    ahead /= np.hypot(*ahead.T)[:, None]
    x, y = (ahead + np.roll(ahead, 1, 0)).T
    return points + _INSET * np.sign(np.column_stack([-y, x]))  # the inside is to the left


def _painted(outlines: list[Outline], size: Size) -> np.ndarray:
    canvas = Image.new("L", size[::-1], IGNORE)
    draw = ImageDraw.Draw(canvas)
    for index, points, _ in outlines:
        draw.polygon(points.ravel().tolist(), fill=index, outline=index)
    return np.asarray(canvas)
