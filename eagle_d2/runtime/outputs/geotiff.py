"""A map's result: a tiled, compressed GeoTIFF with overviews, written window by window."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import tifffile

from eagle_d2.classes import IGNORE
from eagle_d2.errors import WriteError
from eagle_d2.media import Box, Source, Window
from eagle_d2.media.box import Size
from eagle_d2.media.rasters import GDAL_ERRORS, gdal_settings, open_dataset

from ..pipeline import Piece
from ..wrapped_source import WrappedSource
from .result import Legend, Result, fitted, shrunk, shrunk_picture

_BLOCK = 512
_OVERVIEW_PART = (4 * _BLOCK, 4 * _BLOCK)
_VIEW_EDGE = 4096


class ViewedSource(WrappedSource):
    """Keeps a reduced picture of all that is read from a map, so that none is read again for it."""

    def __init__(self, source: Source, extent: Box) -> None:
        """`extent` is the part to show."""
        super().__init__(source)
        self._extent = extent
        self._view: Size = fitted(extent.size, _VIEW_EDGE)
        self.picture = np.full((*self._view, 3), 255, np.uint8)
        self._seen: set[Box] = set()

    def read(self, box: Box) -> Window | None:
        window = self._source.read(box)
        if box not in self._seen and window is not None and (shown := self.shown(box)):
            own, reduced = shown
            pixels, valid = window.pixels[own.slices], window.valid
            # A raster's channels lie apart, and gathering them is slower than shrinking each.
            planes = [shrunk_picture(pixels[..., channel], reduced.size) for channel in range(3)]
            self.picture[reduced.slices] = cv2.merge(planes)
            if valid is not None:
                self.picture[reduced.slices][
                    shrunk_picture(valid[own.slices].view(np.uint8), reduced.size) == 0
                ] = 255
        self._seen.add(box)
        return window

    def show(self, cells: Iterable[Box]) -> None:
        """For a part that was finished by an earlier run, and so is not read for the network."""
        for cell in cells:
            if cell not in self._seen:
                self.read(cell)

    def shown(self, box: Box) -> tuple[Box, Box] | None:
        """The part of the box that is shown, counted from its corner, and where in the picture."""
        if (common := box.overlap(self._extent)) is None:
            return None
        edges = zip(common.within(self._extent), self._view * 2, self._extent.size * 2, strict=True)
        reduced = Box(*(round(edge * view / length) for edge, view, length in edges))
        return (common.within(box), reduced) if min(reduced.size) else None


class MapResult(Result):
    """Use it in a `with`, and call `finish` after the last piece."""

    source: ViewedSource

    def __init__(self, source: ViewedSource, legend: Legend, path: Path) -> None:
        super().__init__(source, legend)
        self._path, self._held = path, ExitStack()
        self._shown_ids = np.full(source.picture.shape[:2], IGNORE, np.uint8)
        self._data_pixels = 0
        self._levels = max((max(source.size) - 1).bit_length() - 8, 1)  # down to 256 pixels

    def __enter__(self) -> Self:
        with self._writing():
            _create(self._path, self.source.size, self.legend, self._levels)
            self._dataset = self._held.enter_context(open_dataset(self._path, "r+"))
            if (place := self.source.place) is not None:
                self._dataset.transform = place.transform
                if place.crs is not None:
                    self._dataset.crs = place.crs
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()
        self._path.unlink(missing_ok=True)

    def add(self, piece: Piece) -> None:
        with self._writing():
            self._dataset.write(piece.ids[None], window=piece.box.ranges)
        self.boxes.append(piece.box)
        self._data_pixels += _data_pixels(piece.ids)
        if shown := self.source.shown(piece.box):
            own, reduced = shown
            self._shown_ids[reduced.slices] = cv2.resize(
                piece.ids[own.slices], reduced.size[::-1], interpolation=cv2.INTER_NEAREST_EXACT
            )

    def restore(self, piece: Piece, cells: Iterable[Box]) -> None:
        self.source.show(cells)
        self.add(piece)

    def finish(self) -> None:
        """Fills the overviews, only where there is data. GDAL's own way would visit every pixel."""
        with self._writing():
            self._held.close()
            boxes, written = self.boxes, self._data_pixels
            for level in range(self._levels):
                boxes, written = self._halve(level, boxes, written)
            with self._level(self._levels) as smallest:
                self._check(_data_pixels(smallest.read(1)), written)
            self._dataset = self._held.enter_context(open_dataset(self._path))

    def ids(self, box: Box) -> np.ndarray:
        return self._dataset.read(1, window=box.ranges)

    def view(self, longest: int = 0) -> tuple[np.ndarray, np.ndarray]:
        picture, ids = self.source.picture, self._shown_ids
        return shrunk(picture, ids, fitted(ids.shape, longest)) if longest else (picture, ids)

    def move_to(self, path: Path) -> None:
        self._held.close()
        shutil.move(self._path, path)

    def _halve(self, level: int, boxes: list[Box], expected: int) -> tuple[list[Box], int]:
        """From one level to the next. Gives that one's boxes, and its count of data pixels."""
        found, written, halves = 0, 0, []
        with self._level(level) as finer, self._level(level + 1, "r+") as coarser:
            parts = {
                part for box in boxes for part in box.cells(_OVERVIEW_PART, Box.of(finer.shape))
            }
            for part in sorted(parts):
                ids = finer.read(1, window=part.ranges)
                found += _data_pixels(ids)
                box, halved = part.coarsened((2, 2)), np.ascontiguousarray(ids[::2, ::2])
                coarser.write(halved[None], window=box.ranges)
                halves.append(box)
                written += _data_pixels(halved)
        self._check(found, expected)
        return halves, written

    def _level(self, level: int, mode: str = "r") -> Any:
        return open_dataset(self._path, mode, **({"overview_level": level - 1} if level else {}))

    def _check(self, found: int, written: int) -> None:
        """GDAL only logs a failure to flush, and the lost blocks would read as no data."""
        if found != written:
            raise WriteError(self._path, "parts of it were lost; is the disk full?")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with gdal_settings():
                yield
        except (*GDAL_ERRORS, OSError) as error:
            raise WriteError(self._path, error.__cause__ or error) from error


def _data_pixels(ids: np.ndarray) -> int:
    return int(np.count_nonzero(ids != IGNORE))


def _create(path: Path, size: Size, legend: Legend, levels: int) -> None:
    """With empty overviews, to make which GDAL would visit every pixel."""
    first = np.full((_BLOCK, _BLOCK), IGNORE, np.uint8)  # tifffile needs one to look at
    with tifffile.TiffWriter(path, bigtiff=Box.of(size).area > 2**31) as file:
        for level in range(levels + 1):
            whole = Box.of(size).coarsened((2**level, 2**level))
            file.write(
                iter([first, *[None] * (whole.coarsened((_BLOCK, _BLOCK)).area - 1)]),
                shape=whole.size,
                dtype=np.uint8,
                tile=(_BLOCK, _BLOCK),
                compression="zlib",
                colormap=legend.palette.T * np.uint16(257),
                subfiletype=tifffile.FILETYPE.REDUCEDIMAGE if level else 0,
                extratags=[("GDAL_NODATA", "s", 0, str(IGNORE), False)],
                metadata=None,
                software=False,
            )
