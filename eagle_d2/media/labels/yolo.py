"""YOLO's text: a line for each object, with its class's number and its outline from 0 to 1."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import shapely

from eagle_d2.classes import IGNORED_CATEGORY
from eagle_d2.errors import InputError

from .canvas import Canvas
from .collector import Collector, Format, Sheet
from .legends import MASK_LEGENDS, YOLO_LEGENDS, Legend, legend_finder, read_legend
from .marks import polygon
from .parsing import coordinates, reading, text_lines

YOLO = Format("YOLO", lists_objects=True)
_OBJECT = re.compile(rb"^\W*\d+(\.0*)?([ \t]+-?\d[\d.e+-]*){4}", re.MULTILINE)
_OVERHANG = 0.5  # by which an outline may leave the picture


def read_yolo(files: Sequence[Path], collector: Collector) -> list[Path]:
    """Those of the text files that are YOLO's. Gives them, with their legends."""
    find_legend, legend_in = legend_finder(YOLO_LEGENDS), cache(read_legend)
    files = [path for path in files if path.name not in (*MASK_LEGENDS, *YOLO_LEGENDS)]
    certain = {path for path in files if lists_objects(path)}
    read = []
    for path in files:
        legend_file = find_legend(path.parent)
        if path in certain and legend_file is None:
            raise InputError(
                f"{path}: holds YOLO labels, but no data.yaml or classes.txt in or above "
                "its folder names their classes."
            )
        # An empty or damaged file shows what it is only by its name.
        if legend_file and (path in certain or collector.index.has(path.stem)):
            _read_file(path, legend_in(legend_file), collector)
            read += [path, legend_file]
    return read


def lists_objects(path: Path) -> bool:
    with reading(path, "text"), path.open("rb") as file:
        return bool(_OBJECT.search(file.read(4096)))


def _read_file(path: Path, legend: Legend, collector: Collector) -> None:
    objects = []
    for number, line in text_lines(path).items():
        with reading(f"{path}, line {number}", "a YOLO object"):
            objects.append(_object(line, legend))
    objects.sort(key=lambda pair: (pair[0] is not None, -pair[1].area))  # boxes lowest
    with reading(legend.path, "a list of classes"):
        for name in legend.names:
            collector.classes.declare(name)
    with collector.fitting(path):
        match = collector.index.find(path.absolute().with_suffix(""))
        canvas = Canvas.relative(match.shot)
        shapes = [(name or IGNORED_CATEGORY, shape) for name, shape in objects]
        with reading(path, "YOLO labels"):
            marks = collector.placed(path, canvas, shapes)
        collector.add(Sheet(path, YOLO, match, canvas.size, marks))
        collector.note_boxes(path, sum(name is None for name, _ in objects))


def _object(line: str, legend: Legend) -> tuple[str | None, Any]:
    """Its class and outline, or None and its box."""
    index, *values = map(float, line.split())
    if not (index.is_integer() and 0 <= index < len(legend.names)):
        raise ValueError(f"{legend.path} has no class {index:g}")
    points = coordinates(values)
    if len(points) < 2 or points.min() < -_OVERHANG or points.max() > 1 + _OVERHANG:
        raise ValueError("it needs two or more pairs of x and y, from 0 to 1")
    if len(points) == 2:
        centre, extent = points
        return None, shapely.box(*centre - extent / 2, *centre + extent / 2)
    return legend.names[int(index)], polygon(points)
