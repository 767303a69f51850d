"""COCO's JSON: polygons, and run lengths both as lists and as text."""

import math
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pycocotools import mask as run_length

from eagle_d2.classes import IGNORE, IGNORED_CATEGORY

from ..box import Box
from ..footage import Shot
from ..photos import turned
from ..source import check_size
from .canvas import Canvas
from .collector import Collector, Format, Sheet
from .marks import Mark, Mask, Shape, outline, polygon
from .parsing import class_name, coordinates, reading, stated_size
from .planes import stretched

COCO = Format("COCO", lists_objects=True)
_PACKED_NUMBER = re.compile("[P-o]{0,6}[0-O]")


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and "images" in content and "annotations" in content


def read_coco(path: Path, content: dict[str, Any], collector: Collector) -> None:
    with reading(path, "COCO JSON"):
        names = {_id(entry["id"]): class_name(entry["name"]) for entry in content["categories"]}
        images = {_id(image["id"]): image for image in content["images"]}
        if (len(names), len(images)) != (len(content["categories"]), len(content["images"])):
            raise ValueError("two images or categories have one id")
        objects = defaultdict(list)
        for entry in content["annotations"]:
            if "segments_info" in entry:
                raise ValueError("it is panoptic; export it with polygons or as masks")
            image, category = _id(entry["image_id"]), _id(entry["category_id"])
            if image not in images or category not in names:
                raise ValueError(f"its image {image} or its category {category} is not listed")
            objects[image].append((names[category], entry))
        used = {name for own in objects.values() for name, _ in own}
        for name in filter(used.__contains__, names.values()):
            collector.classes.declare(name)

        boxes, hints = 0, re.findall(r"[^\W_]+", path.stem)  # as in instances_train.json
        for key, image in images.items():
            with collector.fitting(path):
                name = path.absolute().parent / image["file_name"]
                match = collector.index.find(name, hints=hints)
                canvas = Canvas.of(match.shot, stated_size(image.get("height"), image.get("width")))
                marks = _marks(path, objects[key], canvas, collector)
                collector.add(Sheet(path, COCO, match, canvas.size, marks))
                boxes += sum(not entry.get("segmentation") for _, entry in objects[key])
        collector.note_boxes(path, boxes)


def _id(value: Any) -> str:
    """The same for 1, 1.0 and "1"."""
    return str(value).removesuffix(".0")


def _marks(
    path: Path, objects: list[tuple[str, dict[str, Any]]], canvas: Canvas, collector: Collector
) -> list[Mark]:
    """COCO has no order of layers, so the smaller of two objects lies on top."""
    boxes, outlines, sized = [], [], list[tuple[float, Mark]]()
    for name, entry in objects:
        parts = entry.get("segmentation")
        if isinstance(parts, dict) and parts:
            sized += _encoded_area(path, parts, collector.classes.label(name), canvas.shot)
        elif parts:
            rings = parts if isinstance(parts[0], list) else [parts]
            shapes = [polygon(coordinates(ring)) for ring in rings]
            outlines.append((name, shapely.union_all([at for at in shapes if at.area] or shapes)))
        else:
            corner, extent = coordinates(entry["bbox"])
            boxes.append((IGNORED_CATEGORY, shapely.box(*corner, *corner + extent)))
    placed = collector.placed(path, canvas, outlines)
    sized += [(mark.geometry.area, mark) for mark in placed if isinstance(mark, Shape)]
    sized.sort(key=lambda pair: -pair[0])
    return [*collector.placed(path, canvas, boxes), *(mark for _, mark in sized)]


def _encoded_area(
    path: Path, encoded: dict[str, Any], label: int, shot: Shot
) -> list[tuple[float, Mark]]:
    """With its number of pixels. Nothing, if it is empty."""
    height, width = map(int, encoded["size"])
    check_size(path, height, width)
    counts = encoded["counts"]
    runs = _unpacked(counts) if isinstance(counts, str) else [*map(int, counts)]
    # pycocotools trusts them, and would give whatever its memory holds.
    if min(*runs, height) < 0 or sum(runs) != height * width:
        raise ValueError(f"a mask's runs do not add up to its {width}x{height} pixels")
    packed = run_length.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    if not (pixels := sum(runs[1::2])):
        return []
    canvas, (x, y, across, down) = Canvas.of(shot, (height, width)), run_length.toBbox(packed)
    area = pixels * math.prod(canvas.size) / (height * width)
    if label == IGNORE:  # which a mask would not paint
        return [(area, Shape(label, canvas.placed(outline(run_length.decode(packed) > 0))))]
    left, top, right, bottom = canvas.placed(shapely.box(x, y, x + across, y + down)).bounds
    box = Box(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
    table = np.full(IGNORE + 1, IGNORE, np.uint8)
    table[1] = label
    read = stretched(partial(_decoded, packed, canvas.orientation), canvas.size)
    mask = Mask(read, box.overlap(Box.of(canvas.size)) or box, label, table)
    return [(area, mask)]


def _decoded(packed: dict[str, Any], orientation: int | None) -> np.ndarray:
    return turned(run_length.decode(packed), orientation)


def _unpacked(text: str) -> list[int]:
    """Signed numbers of 5 bits a letter, each from the fourth on added to the last but one."""
    numbers, runs = _PACKED_NUMBER.findall(text), list[int]()
    if "".join(numbers) != text:
        raise ValueError("a mask's counts are damaged")
    for letters in numbers:
        bits = sum((ord(letter) - 48 & 31) << 5 * at for at, letter in enumerate(letters))
        signed = bits - (1 << 5 * len(letters)) * (letters[-1] >= "@")
        runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
    return runs
