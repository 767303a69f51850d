"""The classes and marks of an output folder. A change is on disk before it counts as made."""

import itertools
import json
import re
import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from eagle_d2.classes import IGNORE, class_palette, find_name
from eagle_d2.errors import InputError
from eagle_d2.media.box import Size
from eagle_d2.media.footage import Shot, walk
from eagle_d2.media.labels.class_table import ClassTable
from eagle_d2.media.labels.labelme import picture_names
from eagle_d2.media.labels.layering import within
from eagle_d2.media.labels.marks import line
from eagle_d2.media.labels.matching import NoFit, PictureIndex
from eagle_d2.media.labels.parsing import reading
from eagle_d2.storage import write_json

from .sheets import Record, Sheet, blank_sheet

CLASSES_NAME, LABELS_NAME = "label_classes.json", "labels"
_FORMAT_VERSION = 1
_MOST_CLASSES, _LONGEST_NAME, _UNDOS = 64, 60, 500


@dataclass(frozen=True)
class Mark:
    name: str | None  # of its class; None where another tool marked a place to leave out
    geometry: Any  # in the picture's (x, y); None if it lies outside
    record: Record


@dataclass(frozen=True)
class Work:
    """All that the user has made. It never changes, so undoing is going back to an earlier one."""

    colours: Mapping[str, str]  # by class, in the page's order
    marks: Mapping[int, tuple[Mark, ...]]  # by the number of the picture

    def shown(self, picture: int) -> list[Mark]:
        marks = self.marks.get(picture, ())
        return [mark for mark in marks if mark.name is not None and mark.geometry is not None]


class Store:
    def __init__(self, directory: Path, pictures: Sequence[Shot], names: Sequence[str]) -> None:
        """`names` are the classes of a new folder."""
        self.directory, self.pictures = directory, pictures
        self.problems: list[str] = []
        self.lock = threading.RLock()
        self.version = 0  # rises with each change
        self._sheets: dict[int, Sheet] = {}
        self._earlier: deque[Work] = deque(maxlen=_UNDOS)
        self._undone: list[Work] = []
        self._written_classes: list[Record] | None = None
        self.work = self._read(names)

    def draw(self, picture: int, name: str, points: np.ndarray) -> None:
        """A click or a stroke through (N, 2) x and y."""
        with self.lock:
            name, sheet = self._known(name), self._sheet(picture)
            marks = [
                Mark(name, part, sheet.named(sheet.record_of(part), name))
                for part in _inside_parts(points, sheet.size)
            ]
            if marks:
                self._set_marks(picture, [*self.work.marks.get(picture, ()), *marks])

    def erase(self, picture: int, points: np.ndarray, radius: float) -> None:
        """Every mark that comes that near to the way through these points."""
        with self.lock:
            marks, way = self.work.marks.get(picture, ()), line(points)
            kept = [
                mark
                for mark in marks
                if mark.name is None or not shapely.dwithin(mark.geometry, way, radius)
            ]
            if len(kept) < len(marks):
                self._set_marks(picture, kept)

    def add_class(self, name: str) -> str:
        """Gives the name as it is kept."""
        with self.lock:
            name = self._new(name)
            if len(self.work.colours) >= _MOST_CLASSES:
                raise InputError(f"The page takes at most {_MOST_CLASSES} classes.")
            self._change(replace(self.work, colours=_with_classes(self.work.colours, [name])))
            return name

    def recolour(self, name: str, colour: str) -> None:
        with self.lock:
            colours = {**self.work.colours, self._known(name): _checked_colour(colour)}
            self._change(replace(self.work, colours=colours))

    def rename(self, old: str, new: str) -> str:
        """Gives the name as it is kept."""
        with self.lock:
            old = self._known(old)
            new = self._new(new, but=old)

            def renamed(picture: int, mark: Mark) -> Mark:
                return Mark(new, mark.geometry, self._sheets[picture].named(mark.record, new))

            colours = {new if at == old else at: own for at, own in self.work.colours.items()}
            marks = {
                picture: tuple(renamed(picture, at) if at.name == old else at for at in own)
                for picture, own in self.work.marks.items()
            }
            self._change(Work(colours, marks))
            return new

    def remove_classes(self, names: Iterable[str]) -> None:
        """With their marks."""
        with self.lock:
            gone = {*map(self._known, names)}
            colours = {at: own for at, own in self.work.colours.items() if at not in gone}
            marks = {
                picture: tuple(mark for mark in own if mark.name not in gone)
                for picture, own in self.work.marks.items()
            }
            self._change(Work(colours, marks))

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def undo(self) -> list[int]:
        """Gives the pictures whose marks changed, as `redo` does."""
        return self._travel(self._earlier, self._undone)

    def redo(self) -> list[int]:
        return self._travel(self._undone, self._earlier)

    def _travel(
        self, ahead: deque[Work] | list[Work], behind: deque[Work] | list[Work]
    ) -> list[int]:
        with self.lock:
            if not ahead:
                return []
            work, changed = self.work, self._save(ahead[-1])
            ahead.pop()
            behind.append(work)
            return changed

    def _set_marks(self, picture: int, marks: Iterable[Mark]) -> None:
        self._change(replace(self.work, marks={**self.work.marks, picture: tuple(marks)}))

    def _change(self, work: Work) -> None:
        earlier = self.work
        self._save(work)
        self._earlier.append(earlier)
        self._undone.clear()

    def _save(self, work: Work) -> list[int]:
        changed = [
            picture
            for picture in self._sheets
            if work.marks.get(picture, ()) != self.work.marks.get(picture, ())
        ]
        for picture in changed:
            self._sheets[picture].check_unchanged()
        try:
            self._write_classes(work)
            for picture in changed:
                self._write(picture, work)
        except InputError, OSError:  # as on a full disk; the files then still match the page
            with suppress(InputError, OSError):
                self._write_classes(self.work)
                for picture in changed:
                    self._write(picture, self.work)
            raise
        self.work = work
        self.version += 1
        return changed

    def _write_classes(self, work: Work) -> None:
        classes = [{"name": name, "colour": colour} for name, colour in work.colours.items()]
        if classes != self._written_classes:
            content = {"format_version": _FORMAT_VERSION, "classes": classes}
            write_json(self.directory / CLASSES_NAME, content)
            self._written_classes = classes

    def _write(self, picture: int, work: Work) -> None:
        sheet, shot = self._sheets[picture], self.pictures[picture]
        if sheet.path is None:
            # LabelMe wants the picture's own stem, so a namesake's file goes in a folder.
            name, top = shot.name.with_suffix(sheet.suffix), self.directory / LABELS_NAME
            folders = itertools.chain([top], (top / str(at) for at in itertools.count(2)))
            taken = {other.path for other in self._sheets.values()}
            paths = (folder / name for folder in folders)
            sheet.path = next(path for path in paths if path not in taken and not path.exists())
        sheet.save(shot.path, [mark.record for mark in work.marks.get(picture, ())])

    def _sheet(self, picture: int) -> Sheet:
        if picture not in self._sheets:
            self._sheets[picture] = blank_sheet(self.pictures[picture].path)
        return self._sheets[picture]

    def _known(self, name: str) -> str:
        if name not in self.work.colours:
            raise InputError(f"There is no class {name!r}. Another tab may have changed it.")
        return name

    def _new(self, given: str, but: str | None = None) -> str:
        name = None
        with suppress(ValueError):
            name = _class_of(given)
        # In a GIS layer, `yes` stands for the name of its column.
        if name in (None, "yes") or len(given) > _LONGEST_NAME:
            raise InputError(f"{given[:_LONGEST_NAME]!r} cannot be the name of a class.")
        assert name is not None
        if find_name(name, [at for at in self.work.colours if at != but]) is not None:
            raise InputError(f"There is a class {name!r} already.")
        return name

    def _read(self, names: Sequence[str]) -> Work:
        colours, path = _with_classes({}, names), self.directory / CLASSES_NAME
        if path.exists():
            with reading(path, "the page's classes"):
                content = json.loads(path.read_bytes())
                if content["format_version"] != _FORMAT_VERSION:
                    raise ValueError("it is of another release of eagle_d2")
                colours = {
                    name: _checked_colour(entry["colour"])
                    for entry in content["classes"]
                    if (name := _class_of(entry["name"]))
                }
        index, numbers = PictureIndex(self.pictures), {at: n for n, at in enumerate(self.pictures)}
        marks, known, top = {}, list(colours), self.directory / LABELS_NAME
        for path in walk(top, self.problems) if top.is_dir() else ():
            if path.suffix in (".json", ".geojson"):
                with reading(path, "the page's labels"):
                    text = path.read_bytes()
                    if (shot := self._picture_of(path, json.loads(text), index)) is None:
                        continue
                    if twin := self._sheets.get(numbers[shot]):
                        raise InputError(f"{path} and {twin.path} both label {shot.path}.")
                    sheet = self._sheets[numbers[shot]] = blank_sheet(shot.path, path.suffix)
                    records = sheet.load(path, text)
                    marks[numbers[shot]] = tuple(self._kept(sheet, at, known) for at in records)
        return Work(_with_classes(colours, known[len(colours) :]), marks)

    def _kept(self, sheet: Sheet, record: Record, known: list[str]) -> Mark:
        """A record that cannot be read stays in its file, unseen."""
        try:
            with reading(str(sheet.path), "labels in part"):
                return _mark(sheet, record, known)
        except InputError as error:
            self.problems.append(str(error))
            return Mark(None, None, record)

    def _picture_of(self, path: Path, content: Record, index: PictureIndex) -> Shot | None:
        names = picture_names(path, content)
        try:
            shot = index.find(*names).shot
        except NoFit as reason:
            self.problems.append(f"{path}: {reason}")
            return None
        # Cameras start their numbers again, so another flight may well have the same names.
        if (named := Path(names[0])).is_file() and not named.samefile(shot.path):
            raise InputError(
                f"{path} labels {named.resolve()}, and not {shot.path}. Add the first to the "
                "footage, or choose another --output."
            )
        return shot


def _inside_parts(points: np.ndarray, size: Size) -> list[Any]:
    """Step by step, as shapely would also cut a whole stroke wherever it crosses itself."""
    runs: list[list[Any]] = []
    for step in itertools.pairwise(points) if len(points) > 1 else [points]:
        if (inside := within(line(np.array(step)), size)) is not None:
            ends = shapely.get_coordinates(inside).clip(0, np.subtract(size[::-1], 0.01))
            start, *rest = ends.round(2).tolist()
            if not runs or runs[-1][-1] != start:
                runs.append([start])
            runs[-1] += rest
    return [*map(line, runs)]


def _mark(sheet: Sheet, record: Record, known: list[str]) -> Mark:
    """A class that is not `known` is added to those."""
    geometry = within(sheet.geometry_of(record), sheet.size)
    if (name := _class_of(sheet.name_of(record))) is not None:
        if find_name(name, known) is None:
            known.append(name)
        name = known[find_name(name, known) or 0]
    return Mark(name, geometry, record)


def _class_of(name: str) -> str | None:
    """As `teach` will read it: `background` is `other`, and `ignore` is no class."""
    table = ClassTable()
    return None if table.label(name) == IGNORE else table.names[0]


def _with_classes(colours: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    every = [*colours, *names]
    palette = class_palette(every, colours)
    return {name: f"#{palette[index].tobytes().hex()}" for index, name in enumerate(every)}


def _checked_colour(colour: str) -> str:
    if not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
        raise ValueError(f"{colour!r} is not a colour such as #0080ff")
    return colour.lower()
