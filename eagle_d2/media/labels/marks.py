"""The single things that a user draws, and how each is painted at any scale."""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import cv2
import numpy as np
import shapely
from rasterio import Affine, features

from eagle_d2.classes import IGNORE

from ..box import Box, Size

Points = Sequence[Sequence[float]] | np.ndarray  # (N, 2) x, y

_READ_AT_ONCE = (2048, 2048)


class Kind(enum.IntEnum):
    """In the order of painting, so that a click shows on top of an area."""

    MASK = 0  # of a whole picture, with any classes
    AREA = 1
    STROKE = 2
    POINT = 3


@dataclass(frozen=True, eq=False)
class Shape:
    label: int  # a class index, or 255 for a place to leave out
    geometry: Any  # shapely's, in the picture's (x, y)

    @classmethod
    def point(cls, label: int, x: float, y: float) -> Self:
        return cls(label, shapely.Point(x, y))

    @classmethod
    def stroke(cls, label: int, points: Points) -> Self:
        return cls(label, line(points))

    @classmethod
    def area(cls, label: int, points: Points) -> Self:
        return cls(label, polygon(points))

    @cached_property
    def kind(self) -> Kind:
        return (Kind.POINT, Kind.STROKE, Kind.AREA)[shapely.get_dimensions(self.geometry)]

    @cached_property
    def box(self) -> Box:
        left, top, right, bottom = map(math.floor, self.geometry.bounds)
        return Box(top, left, bottom + 1, right + 1)

    def relabelled(self, table: np.ndarray) -> Self:
        """`table` is (256,) uint8: the new index of each class."""
        return replace(self, label=int(table[self.label]))

    def touches(self, box: Box) -> bool:
        return bool(self.geometry.intersects(rectangle(box)))

    def paint(self, canvas: np.ndarray, box: Box) -> None:
        """The canvas shows that box. An area takes the pixels whose centres it holds."""
        height, width = canvas.shape
        down, across = box.size[0] / height, box.size[1] / width
        own = self.box.within(box)
        part = Box(
            math.floor(own.top / down),
            math.floor(own.left / across),
            math.ceil(own.bottom / down),
            math.ceil(own.right / across),
        ).overlap(Box(0, 0, height, width))
        if part is None:
            return
        grid = Affine(across, 0, box.left + part.left * across, 0, down, box.top + part.top * down)
        step = max(down, across)
        # Narrower than a shrunk pixel, it could pass between their centres.
        is_thin = step > 1 and 2 * self.geometry.area < step * self.geometry.length
        inside = features.geometry_mask(
            [self.geometry], part.size, grid, self.kind is Kind.STROKE or is_thin, invert=True
        )
        canvas[part.slices][inside] = self.label


@dataclass(frozen=True, eq=False)
class Mask:
    """Pixels, read when they are needed. With a `label`, it is one area of that class."""

    read: Callable[[Box], np.ndarray]  # from a part of `box` to its values, (h, w) uint8
    box: Box
    label: int | None = None
    # (256,): the class index of each value
    table: np.ndarray = field(default_factory=partial(np.arange, 256, dtype=np.uint8))

    @classmethod
    def of(cls, ids: np.ndarray) -> Self:
        """From the class indices of a whole picture, (H, W) uint8."""
        return cls(partial(_cut, ids), Box(0, 0, *ids.shape))

    @property
    def kind(self) -> Kind:
        return Kind.MASK if self.label is None else Kind.AREA

    def relabelled(self, table: np.ndarray) -> Self:
        label = None if self.label is None else int(table[self.label])
        return replace(self, label=label, table=table[self.table])

    def touches(self, box: Box) -> bool:
        part = self.box.overlap(box)
        return part is not None and bool((self._ids(part) != IGNORE).any())

    def paint(self, canvas: np.ndarray, box: Box) -> None:
        if (part := self.box.overlap(box)) is None:
            return
        if canvas.shape == box.size:
            canvas, ids = canvas[part.within(box).slices], self._ids(part)
        else:
            ids = self._resampled(part, box, (canvas.shape[0], canvas.shape[1]))
        np.copyto(canvas, ids, where=ids != IGNORE)

    def _ids(self, box: Box) -> np.ndarray:
        return cv2.LUT(self.read(box), self.table)

    def _resampled(self, part: Box, box: Box, size: Size) -> np.ndarray:
        """The labels under the centres of the new pixels, and any scribble that they all miss."""
        sampled, lowest = np.full((2, *size), IGNORE, np.uint8)
        centres = [nearest(old, new) for old, new in zip(box.size, size, strict=True)]
        owners = [nearest(new, old) for old, new in zip(box.size, size, strict=True)]
        for cell in part.cells(_READ_AT_ONCE):
            ids, spans = self._ids(cell), cell.within(box).ranges
            rows, columns = (
                np.flatnonzero((start <= at) & (at < end))
                for at, (start, end) in zip(centres, spans, strict=True)
            )
            picked = np.ix_(centres[0][rows] - spans[0][0], centres[1][columns] - spans[1][0])
            sampled[np.ix_(rows, columns)] = ids[picked]
            (rows, tops), (columns, lefts) = (
                np.unique(at[start:end], return_index=True)
                for at, (start, end) in zip(owners, spans, strict=True)
            )
            least = np.minimum.reduceat(np.minimum.reduceat(ids, lefts, 1), tops, 0)
            lowest[np.ix_(rows, columns)] = np.minimum(lowest[np.ix_(rows, columns)], least)
        # Beside a sampled label, it would only be the rim of an area.
        return np.where(cv2.erode(sampled, np.ones((3, 3))) == IGNORE, lowest, sampled)


Mark = Shape | Mask


def line(points: Points) -> Any:
    """A point, if it has no length."""
    stroke = shapely.LineString([*points, points[-1]] if len(points) == 1 else points)
    return stroke if stroke.length else shapely.Point(points[0])


def polygon(points: Points) -> Any:
    """It may cross itself. It is a line, if it has no inside."""
    if len(points) >= 3:
        area = shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
        if area.area:
            return area
    return line(points)


def outline(inside: np.ndarray, left: int = 0, top: int = 0) -> Any:
    """Exactly around the true pixels of an (h, w) array whose corner lies there."""
    inside = np.ascontiguousarray(inside)
    parts = features.shapes(inside.view(np.uint8), inside, transform=Affine.translation(left, top))
    return shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts])


def rectangle(box: Box) -> Any:
    return shapely.box(box.left, box.top, box.right, box.bottom)


def nearest(old: int, new: int) -> np.ndarray:
    """(new,): the old pixel under the centre of each new one, along one axis."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _cut(ids: np.ndarray, box: Box) -> np.ndarray:
    return ids[box.slices]
