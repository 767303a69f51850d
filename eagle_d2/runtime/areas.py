"""How much of a picture each class covers, in pixels and on the ground."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from eagle_d2.media import Box, Source

from .pipeline import Piece

if TYPE_CHECKING:
    from eagle_d2.media.regions import Region

ESTIMATE = "estimate"
Row = list[Any]  # what it is about, and then a number for each class


def pixel_square_metres(source: Source, box: Box) -> float | None:
    """The ground that a pixel covers around there, if that is known."""
    if source.place is None:
        return source.camera and source.camera.pixel_square_metres  # type: ignore[return-value]
    pixel = source.place.pixel_at((box.top + box.bottom) / 2, (box.left + box.right) / 2)
    return None if pixel is None else pixel.area


class Areas:
    """Sums over a whole source, or within each of some regions."""

    def __init__(self, source: Source, class_count: int, regions: Sequence[Region] = ()) -> None:
        self._source, self._regions = source, regions
        self._pixels = np.zeros((len(regions) or 1, class_count), np.int64)
        self._square_metres = np.zeros(self._pixels.shape)
        self._measured = pixel_square_metres(source, Box.of(source.size)) is not None

    def wanted(self, box: Box) -> np.ndarray | None:
        """(h, w) bool: the pixels that lie in any region. None without regions."""
        if not self._regions:
            return None
        wanted = np.zeros(box.size, bool)
        for region in self._regions:
            if common := region.box.overlap(box):
                wanted[common.within(box).slices] |= region.mask(common)
        return wanted

    def add(self, piece: Piece) -> None:
        if not self._regions:
            self._count(0, piece.box, piece.ids)
        for row, region in enumerate(self._regions):
            if common := region.box.overlap(piece.box):
                ids = piece.ids[common.within(piece.box).slices]
                self._count(row, common, ids[region.mask(common)][None])

    def pixel_rows(self, frame: int = 0) -> list[Row]:
        return self._rows(self._pixels, frame)

    def square_metre_rows(self) -> list[Row]:
        about = ESTIMATE if self._source.place is None else 0
        return self._rows(self._square_metres.round(4), about) if self._measured else []

    def _rows(self, sums: np.ndarray, about: Any) -> list[Row]:
        names = [region.name for region in self._regions] or [about]
        return [[name, *row] for name, row in zip(names, sums.tolist(), strict=True)]

    def _count(self, row: int, box: Box, ids: np.ndarray) -> None:
        if ids.size:
            counts = np.array(Image.fromarray(ids).histogram()[: self._pixels.shape[1]])
            self._pixels[row] += counts
            self._square_metres[row] += counts * (pixel_square_metres(self._source, box) or 0)
