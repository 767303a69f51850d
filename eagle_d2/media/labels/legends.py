"""The files that say what the numbers or colours of labels stand for."""

import csv
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from PIL import ImageColor

from eagle_d2.classes import IGNORE
from eagle_d2.classes.class_lists import read_entries
from eagle_d2.classes.palette import Colour
from eagle_d2.errors import InputError

from ..footage import CLASSES_FILE
from .parsing import reading, text_lines

CAMVID_LEGEND = "label_colors.txt"
# By name, the most telling first.
MASK_LEGENDS = (
    "labelmap.txt", CAMVID_LEGEND, "_classes.csv", "class_names.txt", "classes.txt",
    "classes.csv", CLASSES_FILE,
)  # fmt: skip
YOLO_LEGENDS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml", "classes.txt", "obj.names")
_FOLDERS_ABOVE = 3  # as from labels/train/site/

_RGB = r"(\d{1,3})[ ,\t]+(\d{1,3})[ ,\t]+(\d{1,3})"
_CVAT_LINE = re.compile(rf"(?P<name>[^:]+?)\s*:\s*(?:{_RGB})?\s*(:[^:]*){{0,2}}")
_CAMVID_LINE = re.compile(rf"{_RGB}\s+(?P<name>.+)")


class Legend(NamedTuple):
    path: Path
    names: list[str]  # by id
    colours: list[Colour | None]


def legend_finder(names: tuple[str, ...]) -> Callable[[Path], Path | None]:
    """A function from a label file's folder to the nearest legend, in or above it."""

    @lru_cache
    def find(folder: Path, above: int = _FOLDERS_ABOVE) -> Path | None:
        own = (folder / name for name in names if (folder / name).is_file())
        parent = folder.parent if folder.name not in ("", "..") else folder.absolute().parent
        return next(own, None) or (find(parent, above - 1) if above else None)

    return find


def read_legend(path: Path) -> Legend:
    if path.name in ("labelmap.txt", CAMVID_LEGEND):
        pattern = _CVAT_LINE if path.name == "labelmap.txt" else _CAMVID_LINE
        lines = text_lines(path)
        if any(":" in line or pattern.fullmatch(line) for line in lines.values()):
            return _with_colours(path, lines, pattern)
    entries, _ = read_entries(path, str(path))
    names = [entry if isinstance(entry, str) else " ".join(entry) for entry in entries]
    names = names[1:] if names[:1] == ["__ignore__"] else names  # LabelMe numbers it -1
    if not names:
        raise InputError(f"{path}: names no class.")
    table = path.with_name("legend.csv")
    colours = _predicted_colours(table) if path.name == CLASSES_FILE and table.is_file() else {}
    return Legend(path, names, [colours.get(index) for index in range(len(names))])


def voc_colour(index: int) -> Colour:
    """Pascal VOC deals the bits of an index out to the channels, from their highest down."""
    red, green, blue = (
        sum((index >> 3 * place + channel & 1) << 7 - place for place in range(3))
        for channel in range(3)
    )
    return red, green, blue


def _with_colours(path: Path, lines: dict[int, str], pattern: re.Pattern[str]) -> Legend:
    legend = Legend(path, [], [])
    for number, line in lines.items():
        if not (found := pattern.fullmatch(line)):
            raise InputError(f"{path}, line {number}: is not a class with its colour.")
        colour = None
        if channels := [at for at in found.groups()[pattern is _CVAT_LINE :][:3] if at]:
            red, green, blue = map(int, channels)
            if max(colour := (red, green, blue)) > IGNORE or colour in legend.colours:
                raise InputError(f"{path}, line {number}: its colour is over 255, or is taken.")
        legend.names.append(found["name"])
        legend.colours.append(colour)
    return legend


def _predicted_colours(path: Path) -> dict[int, Colour]:
    with reading(path, "a legend"):
        try:
            rows = list(csv.DictReader(text_lines(path).values()))
        except csv.Error as error:
            raise ValueError(error) from error
        return {int(row["id"]): ImageColor.getrgb(row["colour"])[:3] for row in rows}
