"""Rectangles of pixels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

Size = tuple[int, int]  # height, width


class Box(NamedTuple):
    """The bottom row and the right column are not part of it."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, size: Size) -> Box:
        return cls(0, 0, *size)

    @classmethod
    def around(cls, mask: np.ndarray) -> Box | None:
        """The smallest that holds all that is true."""
        rows, columns = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
        return cls(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1) if rows else None

    @property
    def size(self) -> Size:
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """As rasterio takes a window."""
        return (self.top, self.bottom), (self.left, self.right)

    def moved(self, down: int, right: int) -> Box:
        return Box(self.top + down, self.left + right, self.bottom + down, self.right + right)

    def within(self, outer: Box) -> Box:
        """Counted from the other's top left corner."""
        return self.moved(-outer.top, -outer.left)

    def grown(self, pixels: int) -> Box:
        return Box(self.top - pixels, self.left - pixels, self.bottom + pixels, self.right + pixels)

    def overlap(self, other: Box) -> Box | None:
        box = Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))
        return box if min(box.size) > 0 else None

    def coarsened(self, step: Size) -> Box:
        """The cells that it touches, on a grid whose cells have that size."""
        rows, columns = step
        return Box(
            self.top // rows,
            self.left // columns,
            -(-self.bottom // rows),
            -(-self.right // columns),
        )

    def cells(self, step: Size, bounds: Box | None = None) -> Iterator[Box]:
        """The grid's cells that it touches, row by row, cut to `bounds` or else to itself."""
        grid, (rows, columns) = self.coarsened(step), step
        for row in range(grid.top, grid.bottom):
            for column in range(grid.left, grid.right):
                cell = Box.of(step).moved(row * rows, column * columns).overlap(bounds or self)
                if cell is not None:
                    yield cell
