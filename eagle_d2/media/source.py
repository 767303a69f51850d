"""What prediction needs of any picture: windows of its pixels, and where or how it was taken."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from eagle_d2.errors import InputError

from .box import Box, Size
from .camera import Camera

if TYPE_CHECKING:
    from .place import Place

MAX_PIXELS = 250_000_000  # of a picture that is held whole
_CELL_PIXELS = 9_500_000  # a 4K frame is one cell


def check_size(name: str | Path, height: int, width: int, limit: int = MAX_PIXELS) -> None:
    if not 0 < height * width <= limit:
        raise InputError(
            f"{name}: has {width}x{height} pixels, but the limit is 1 pixel to "
            f"{limit // 10**6:,} megapixels"
        )


class Window(NamedTuple):
    pixels: np.ndarray  # (h, w, 3) uint8 RGB
    valid: np.ndarray | None = None  # (h, w) bool; None if every pixel holds data


class Source(ABC):
    """A photo, a map or a frame of a video, as it is displayed. Close it, or use `with`."""

    name = "The image"  # for messages
    size: Size
    place: Place | None = None
    camera: Camera | None = None  # set if it is known to be one camera's frame

    @abstractmethod
    def read(self, box: Box) -> Window | None:
        """None if the box is known to hold no data."""

    def pixels(self) -> np.ndarray:
        """All of them, (H, W, 3) uint8 RGB."""
        return self.whole().pixels

    def glimpse(self, box: Box, size: Size) -> np.ndarray:
        """(h, w, 3) uint8 RGB of the box, at that size or larger. For showing, not predicting."""
        return self.pixels()[box.slices]

    def whole(self) -> Window:
        check_size(self.name, *self.size)
        window = self.read(Box.of(self.size))
        return window or Window(np.zeros((*self.size, 3), np.uint8), np.zeros(self.size, bool))

    def notes(self) -> list[str]:
        """Sentences on what had to be guessed in reading it."""
        return []

    @property
    def is_map(self) -> bool:
        """Whether its results are written window by window."""
        return self.place is not None or Box.of(self.size).area > MAX_PIXELS

    @property
    def cell(self) -> Size:
        """The shape of the windows in which it is cheapest to read. Their rows come in 64s."""
        return max(_CELL_PIXELS // self.size[1] // 64, 1) * 64, self.size[1]

    def close(self) -> None:  # noqa: B027  (most sources hold nothing open)
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
