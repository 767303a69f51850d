"""The objects of one photo, map or video, as an output folder keeps them.

The first line holds the format (1) and the classes that were looked for. Each further line is one
object's row. All are JSON, so that a list of any length is written and read a line at a time.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from eagle_d2.errors import InputError

from .found import Found

FORMAT_VERSION = 1
COLUMNS = (
    *("frame", "seconds", "class", "x", "y", "width", "height", "score", "track"),
    *("longitude", "latitude", "area", "square_metres"),
)


def row(found: Found, frame: int = 0, seconds: float | None = None) -> list[Any]:
    box = (found.box.left, found.box.top, *found.box.size[::-1])
    about = (frame, seconds, found.name, *box, found.score, found.track)
    return [*about, found.longitude, found.latitude, found.area, found.square_metres]


@contextmanager
def writing_list(path: Path, classes: Iterable[str]) -> Iterator[Callable[[Any], object]]:
    """Gives a function that adds a `row`."""
    with path.open("w", encoding="ascii") as file:

        def add(content: Any) -> None:
            file.write(f"{json.dumps(content)}\n")

        add({"format": FORMAT_VERSION, "classes": list(classes)})
        yield add


def listed_classes(path: Path) -> list[str]:
    """None of them if the list is missing or damaged, so that it is made again."""
    try:
        with path.open("rb") as file:
            head = json.loads(file.readline())
        version, classes = head["format"], head["classes"]
    except OSError, ValueError, LookupError, TypeError:
        return []
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format {version}. Upgrade eagle_d2.")
    return classes


def read_rows(path: Path) -> Iterator[list[Any]]:
    with path.open("rb") as file:
        file.readline()
        try:
            yield from map(json.loads, file)
        except ValueError as error:
            raise InputError(f"{path}: is damaged. Remove it, and it is made again.") from error
