"""What the readers of all formats share: they hand it marks, and it makes `Labels` of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eagle_d2.classes import IGNORE
from eagle_d2.errors import InputError

from ..box import Size
from ..footage import Shot
from .canvas import Canvas
from .class_table import ClassTable
from .layering import unburied, within
from .marks import Kind, Mark, Shape
from .matching import Match, NoFit, PictureIndex
from .pictures import Labels, PictureLabels


class Format(NamedTuple):
    name: str
    lists_objects: bool = False  # by its convention, every object in a picture is outlined


class Sheet(NamedTuple):
    """What one file says of one picture."""

    file: Path
    format: Format
    match: Match
    size: Size
    marks: Sequence[Mark]


class Collector:
    def __init__(self, shots: Sequence[Shot], knows_copies: bool = True) -> None:
        self.shots = shots
        self.stills = [shot for shot in shots if not shot.is_video]
        self.index = PictureIndex(self.stills, knows_copies)
        self.classes = ClassTable()
        self.problems: list[str] = []
        self._sheets: dict[Shot, list[Sheet]] = defaultdict(list)

    def add(self, sheet: Sheet) -> None:
        self._sheets[sheet.match.shot].append(sheet)

    def placed(self, file: Path, canvas: Canvas, shapes: Iterable[tuple[str, Any]]) -> list[Mark]:
        """Marks, from class names with geometries in the tool's coordinates."""
        marks: list[Mark] = []
        outside = Counter[str]()
        for name, geometry in shapes:
            if (inside := within(canvas.placed(geometry), canvas.size)) is None:
                outside[name] += 1
            else:
                marks.append(Shape(self.classes.label(name), inside))
        for name, count in outside.items():
            self.problems.append(f"{file}: {count} shape(s) of {name!r} outside {canvas.shot.path}")
        return marks

    def note_boxes(self, file: Path, count: int) -> None:
        if count:
            self.problems.append(
                f"{file}: {count} object(s) with only a box, which does not say which pixels are "
                "theirs, so the boxes are left out"
            )

    @contextmanager
    def fitting(self, file: Path) -> Iterator[None]:
        """Names the labels that fit no picture, and goes on."""
        try:
            yield
        except NoFit as reason:
            self.problems.append(f"{file}: {reason}")

    def finish(self, files: Sequence[Path]) -> Labels:
        chosen = {shot: self._fitting_best(sheets) for shot, sheets in self._sheets.items()}
        lists_objects = all(at.format.lists_objects for own in chosen.values() for at in own)
        marks = {shot: [m for at in own for m in at.marks] for shot, own in chosen.items() if own}
        empty = [shot for shot in marks if not marks[shot]]
        if not lists_objects or self.are_unfinished([shot.path for shot in empty], len(marks)):
            marks = {shot: own for shot, own in marks.items() if own}
        elif empty:
            self.problems.append(f"{_counted([at.path for at in empty])}: taken as all background")

        every = [mark for own in marks.values() for mark in own]
        used = {mark.label for mark in every if mark.label is not None}
        if any(mark.kind is Kind.MASK for mark in every):  # which are not read yet
            used |= self.classes.colours.keys()
        order, names = self.classes.in_order(used), self.classes.names
        table = np.full(IGNORE + 1, IGNORE, np.uint8)
        table[order] = range(len(order))
        return Labels(
            tuple(names[at] for at in order),
            [
                PictureLabels(
                    shot, chosen[shot][0].size, [m.relabelled(table) for m in unburied(marks[shot])]
                )
                for shot in self.shots
                if shot in marks
            ],
            {names[at]: colour for at in order if (colour := self.classes.colours.get(at))},
            self.problems,
            [shot for shot in self.shots if shot not in marks],
            lists_objects,
            files,
        )

    def are_unfinished(self, empty: Sequence[Path], total: int) -> bool:
        """Tools export the pictures that nobody has come to, just as those with nothing in them."""
        if 2 * len(empty) > total:
            self.problems.append(f"{_counted(empty)}: taken as not labelled yet, as most have none")
        return 2 * len(empty) > total

    def _fitting_best(self, sheets: list[Sheet]) -> list[Sheet]:
        """Of the labels that name one picture, as a/1.jpg and b/1.jpg both do if b is not given."""
        first, picture = sheets[0], sheets[0].match.shot.path
        for sheet in sheets:
            if sheet.format != first.format:
                raise InputError(
                    f"{picture} has labels both in {first.file} ({first.format.name}) and in "
                    f"{sheet.file} ({sheet.format.name}). Name the file or folder of one kind."
                )
        likeness = max(sheet.match.likeness for sheet in sheets)
        best = [sheet for sheet in sheets if sheet.match.likeness == likeness]
        best = best if len({sheet.match.name for sheet in best}) == 1 else []
        self.problems += [
            f"{sheet.file}: other labels fit {picture} at least as well"
            for sheet in sheets
            if not best or sheet.match.likeness < likeness
        ]
        return best


def _counted(empty: Sequence[Path]) -> str:
    shown = ", ".join(path.name for path in empty[:3]) + ", ..." * (len(empty) > 3)
    return f"{len(empty)} picture(s) with no object ({shown})"
