"""How the image on which a tool drew lies on the picture: it may be resized, or not yet turned."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely

from ..box import Size
from ..footage import Shot
from ..opening import displayed_size, orientation_of
from ..photos import turned_points
from .matching import NoFit

_SAME_SHAPE = 0.02  # by which the aspect ratio of a resized copy may differ


@dataclass(frozen=True)
class Canvas:
    shot: Shot
    size: Size  # of the picture, as it is displayed
    drawn: tuple[float, float]  # the height and width that the tool's coordinates span
    orientation: int | None = None  # EXIF's, if the tool showed the stored pixels unturned

    @classmethod
    def of(cls, shot: Shot, drawn: Size | None = None) -> Self:
        size = displayed_size(shot.path)
        if drawn is None or _is_same_shape(drawn, size):
            return cls(shot, size, drawn or size)
        if _is_same_shape((drawn[1], drawn[0]), size):
            if (orientation := orientation_of(shot.path)) in (5, 6, 7, 8):
                return cls(shot, size, drawn, orientation)
        elif drawn[0] == drawn[1]:  # stretched to a square, as for a detector
            return cls(shot, size, drawn)
        raise NoFit(
            f"was drawn on {drawn[1]}x{drawn[0]} pixels, which is not the shape of {shot.path} "
            f"({size[1]}x{size[0]})"
        )

    @classmethod
    def relative(cls, shot: Shot) -> Self:
        """Its coordinates run from 0 to 1."""
        return cls(shot, displayed_size(shot.path), (1, 1))

    def placed(self, geometry: Any) -> Any:
        """From the tool's coordinates to the picture's."""
        if self.orientation is None:
            return shapely.transform(
                geometry, lambda at: at * np.divide(self.size, self.drawn)[::-1]
            )
        return shapely.transform(
            geometry,
            lambda at: turned_points(at / self.drawn[::-1], self.orientation) * self.size[::-1],
        )


def _is_same_shape(drawn: Size, size: Size) -> bool:
    """A small copy's sides are rounded to whole pixels."""
    ratio = drawn[0] * size[1] / (drawn[1] * size[0])
    return abs(ratio - 1) <= max(_SAME_SHAPE, 1 / min(drawn))
