"""What the readers of all formats share: they hand it marks, and it makes `Labels` of them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from eagle_d2.classes import IGNORE, OTHER, name_key
from eagle_d2.classes.palette import Colour
from eagle_d2.errors import InputError

from ..box import Box, Size
from ..footage import Shot
from .canvas import Canvas
from .marks import Kind, Mark, Shape, rectangle
from .matching import NoFit, PictureIndex
from .pictures import Labels, PictureLabels

# What tools call these, less any underscores around the word.
_BACKGROUND = frozenset({"background", OTHER})
_UNKNOWN = frozenset({"ignore", "ignored", "void", "unlabeled", "unlabelled"})


class Collector:
    def __init__(self, shots: Sequence[Shot], class_field: str | None) -> None:
        self.shots, self.class_field = shots, class_field
        self.stills = [shot for shot in shots if not shot.is_video]
        self.index = PictureIndex(self.stills)
        self.problems: list[str] = []
        self.lists_objects = False
        self._indices: dict[str, int] = {}  # by name key, as they were met
        self._spellings: list[str] = []
        self._declared: dict[int, Colour | None] = {}  # in the format's own order
        self._pictures: dict[Shot, tuple[Size, list[Mark]]] = {}

    def label(self, name: str) -> int:
        """The index that marks of this class are to carry."""
        name = " ".join(unicodedata.normalize("NFC", name).split())
        if not name or any(unicodedata.category(mark) in ("Cc", "Cs") for mark in name):
            raise ValueError(f"{name!r} is no name for a class")
        if name_key(name).strip("_") in _UNKNOWN:
            return IGNORE
        name = OTHER if name_key(name).strip("_") in _BACKGROUND else name
        if name_key(name) not in self._indices:
            if len(self._spellings) == IGNORE - 2:  # one more is kept for `other`
                raise ValueError(f"it brings the classes to over {IGNORE - 2}")
            self._indices[name_key(name)] = len(self._spellings)
            self._spellings.append(name)
        return self._indices[name_key(name)]

    def declare(self, name: str, colour: Colour | None = None) -> int:
        """As `label`, for a format that lists its classes. Other formats' are sorted by name."""
        label = self.label(name)
        self._declared[label] = self._declared.get(label) or colour
        return label

    def add(self, shot: Shot, size: Size, marks: Iterable[Mark]) -> None:
        self._pictures.setdefault(shot, (size, []))[1].extend(marks)

    def add_drawn(self, source: object, canvas: Canvas, shapes: Iterable[tuple[str, Any]]) -> None:
        """Class names with geometries in the tool's coordinates. `source` is for messages."""
        marks, outside = [], Counter[str]()
        for name, geometry in shapes:
            if (inside := within(canvas.placed(geometry), canvas.size)) is None:
                outside[name] += 1
            else:
                marks.append(Shape(self.label(name), inside))
        for name, count in outside.items():
            self.problems.append(f"{source}: {count} of {name!r} outside {canvas.shot.path}")
        self.add(canvas.shot, canvas.size, marks)

    @contextmanager
    def fitting(self, source: object) -> Iterator[None]:
        """Names the labels that fit no picture, and goes on."""
        try:
            yield
        except NoFit as reason:
            self.problems.append(f"{source}: {reason}")

    def finish(self) -> Labels:
        names, places = self._spellings, {label: at for at, label in enumerate(self._declared)}
        order = sorted(
            range(len(names)),
            key=lambda at: (names[at] == OTHER, places.get(at, IGNORE), name_key(names[at])),
        )
        table = np.full(IGNORE + 1, IGNORE, np.uint8)
        table[order] = range(len(order))
        pictures = [
            PictureLabels(shot, size, [mark.relabelled(table) for mark in _unburied(marks)])
            for shot in self.shots
            if shot in self._pictures
            for size, marks in [self._pictures[shot]]
            if marks or self.lists_objects  # there, a picture without objects is all background
        ]
        labelled = {picture.shot for picture in pictures}
        return Labels(
            tuple(names[at] for at in order),
            pictures,
            {names[at]: colour for at in order if (colour := self._declared.get(at))},
            self.problems,
            [shot for shot in self.shots if shot not in labelled],
            self.lists_objects,
        )


def within(geometry: Any, size: Size) -> Any | None:
    """Cut to a picture, or None if it lies outside. A click on its very edge is moved inside."""
    frame = rectangle(Box.of(size))
    if not geometry.intersects(frame):
        return None
    dimensions = shapely.get_dimensions(geometry)
    if not frame.covers(geometry):
        parts = shapely.get_parts(geometry.intersection(frame))
        geometry = shapely.union_all(parts[shapely.get_dimensions(parts) == dimensions])
    if geometry.is_empty:
        return None
    last = np.subtract(size[::-1], 1e-3)
    return geometry if dimensions == 2 else shapely.transform(geometry, lambda at: at.clip(0, last))


@contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Turns what a damaged or unexpected file raises into a message that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error})") from error
    except KeyError as error:
        raise InputError(f"{path}: cannot be read as {kind}, as it lacks {error}.") from error
    except (
        ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError,
        shapely.errors.ShapelyError,
    ) as error:  # fmt: skip
        raise InputError(f"{path}: cannot be read as {kind} ({error})") from error


def coordinates(values: Any) -> np.ndarray:
    """(N, 2), from pairs or from a flat list."""
    points = np.array(values, float)
    if not points.size or points.size % 2 or points.shape[1:] not in ((), (2,)):
        raise ValueError("a shape needs pairs of x and y")
    if not (abs(points) < 1e9).all():
        raise ValueError("a coordinate is no number, or is far too large")
    return points.reshape(-1, 2)


def stated_size(height: Any, width: Any) -> Size | None:
    """None where a file leaves it out."""
    if not (height and width):
        return None
    size = int(float(height)), int(float(width))
    if min(size) < 1:
        raise ValueError(f"{width}x{height} is no size for an image")
    return size


def _unburied(marks: list[Mark]) -> list[Mark]:
    """An area inside a later one, as a car in a car park, was not drawn in order to be hidden."""
    areas = {
        at: mark.geometry
        for at, mark in enumerate(marks)
        if isinstance(mark, Shape) and mark.kind is Kind.AREA
    }
    if len(areas) < 2:
        return marks
    places, outlines = list(areas), np.array([*areas.values()])
    keys = [(at, 0.0) for at in range(len(marks))]
    covers = shapely.STRtree(outlines).query(outlines, "covered_by").T
    for inner, outer in sorted(covers.tolist(), key=lambda pair: -outlines[pair[0]].area):
        area, cover = outlines[inner].area, keys[places[outer]]
        if area < outlines[outer].area and keys[places[inner]] < cover:
            keys[places[inner]] = (cover[0], 1 / area)  # just above it, and the smallest last
    return [marks[at] for at in sorted(range(len(marks)), key=keys.__getitem__)]
