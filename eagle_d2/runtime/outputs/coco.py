"""A result as one picture's part of a COCO draft. COCO has no layers, so no shapes overlap."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as run_lengths

from eagle_d2.classes import IGNORE
from eagle_d2.media.box import Size

from .drafting import Outline, one_ring, ring_points, simplest_outlines
from .result import Result


def write_coco_part(result: Result, path: Path) -> None:
    """It lacks the ids of the image and the annotations, which the folder's file gives them."""
    height, width = size = result.source.size
    image = {"file_name": f"{result.stem}.jpg", "height": height, "width": width}
    outlines = simplest_outlines(result.all_ids(), _side_by_side, _painted)
    annotations = [_annotation(outline, size) for outline in outlines]
    path.write_text(json.dumps([image, annotations]), encoding="ascii")


def _annotation(outline: Outline, size: Size) -> dict[str, Any]:
    """A region with holes is a mask, which is easier to correct than a polygon with slits."""
    points = outline.points.astype(int)
    corner, ring = points.min(0), points.ravel().tolist()
    (mask,) = run_lengths.frPyObjects([ring], *size)
    as_text = mask | {"counts": mask["counts"].decode()}
    return {
        "category_id": outline.class_index + 1,  # many tools keep 0 for the background
        "segmentation": as_text if outline.has_holes else [ring],
        "area": int(run_lengths.area(mask)),
        "bbox": [*corner.tolist(), *(points.max(0) - corner).tolist()],
        "iscrowd": 0,
    }


def _side_by_side(polygons: np.ndarray, indices: np.ndarray) -> list[Outline]:
    return [
        one_ring(index, ring_points(one.exterior), [*map(ring_points, one.interiors)])
        for one, index in zip(polygons, indices.tolist(), strict=True)
        if index != IGNORE
    ]


def _painted(outlines: list[Outline], size: Size) -> np.ndarray:
    canvas = np.full(size, IGNORE, np.uint8, order="F")  # as pycocotools' masks are
    for index in {outline.class_index for outline in outlines}:
        rings = [one.points.ravel().tolist() for one in outlines if one.class_index == index]
        mask = run_lengths.decode(run_lengths.merge(run_lengths.frPyObjects(rings, *size)))
        np.copyto(canvas, index, where=mask.view(bool))
    return canvas
