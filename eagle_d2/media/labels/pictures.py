"""The labels of one picture, and those of all the footage."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from eagle_d2.classes import IGNORE, OTHER
from eagle_d2.classes.palette import Colour

from ..box import Box, Size
from ..footage import Shot
from ..source import check_size
from .marks import Kind, Mark


@dataclass(frozen=True, eq=False)
class PictureLabels:
    shot: Shot
    size: Size  # of the picture, as it is displayed
    marks: Sequence[Mark]  # of two of one kind, the later lies on top

    def with_marks(self, marks: Iterable[Mark]) -> Self:
        return replace(self, marks=list(marks))

    def rasterise(self, box: Box | None = None, size: Size | None = None) -> np.ndarray:
        """(h, w) uint8 class indices of that box at that size, and 255 where nothing is known.

        By default it is all of the picture, at its own size. Shrinking loses no point or stroke,
        unless another takes the same pixel.
        """
        box = box or Box.of(self.size)
        size = size or box.size
        check_size(self.shot.path, *size)
        canvas = np.full(size, IGNORE, np.uint8)
        for mark in sorted(self.marks_near(box), key=lambda mark: mark.kind):
            mark.paint(canvas, box)
        return canvas

    def boxes(self, cell: Size = (1024, 1024)) -> list[Box]:
        """The cells of that grid that hold labels, row by row, cut to the picture."""
        whole, found = Box.of(self.size), set[Box]()
        for mark in self.marks:
            if part := mark.box.overlap(whole):
                found.update(
                    [
                        box
                        for box in part.cells(cell, whole)
                        if box not in found and mark.touches(box)
                    ]
                )
        return sorted(found)

    def marks_near(self, box: Box) -> list[Mark]:
        """Those whose own boxes overlap it."""
        near = (self._bounds[:, :2] < box[2:]).all(1) & (self._bounds[:, 2:] > box[:2]).all(1)
        return [self.marks[index] for index in np.flatnonzero(near).tolist()]

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.reshape([mark.box for mark in self.marks], (-1, 4))


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]  # in index order; `other` is last, if it is there
    pictures: Sequence[PictureLabels]
    colours: Mapping[str, Colour] = field(default_factory=dict)  # of those that have one
    problems: Sequence[str] = ()  # a line for each label that was left out, to show to the user
    unlabelled: Sequence[Shot] = ()  # the other photos, maps and videos, less any label files
    # As in COCO and YOLO, whose convention is that every object in a picture is outlined.
    lists_objects: bool = False
    files: Sequence[Path] = ()  # from which they were read

    @property
    def are_complete(self) -> bool:
        """Whether the unlabelled rest of a labelled picture is, by all signs, background.

        So it is where nothing is marked as background, and the labels are either outlines of one
        class or in a format that lists objects.
        """
        kinds = {mark.kind for picture in self.pictures for mark in picture.marks}
        return (
            OTHER not in self.names
            and Kind.MASK not in kinds
            and (self.lists_objects or (len(self.names) == 1 and kinds == {Kind.AREA}))
        )
