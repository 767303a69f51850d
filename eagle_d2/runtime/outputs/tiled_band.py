"""One band of bytes as a tiled, compressed GeoTIFF with overviews, written window by window."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import tifffile

from eagle_d2.errors import WriteError
from eagle_d2.media import Box, Source
from eagle_d2.media.rasters import GDAL_ERRORS, gdal_settings, open_dataset

_BLOCK = 512
_OVERVIEW_PART = (4 * _BLOCK, 4 * _BLOCK)


class TiledBand:
    """Use it in a `with`, which removes it unless it was moved. Call `finish` before reading it."""

    def __init__(
        self, path: Path, like: Source, no_data: int, palette: np.ndarray | None = None
    ) -> None:
        """It has the size and place of the source. Without a `palette` (256, 3), it is grey."""
        self._path, self._size, self._place = path, like.size, like.place
        self._no_data, self._palette = no_data, palette
        self._held = ExitStack()
        self._boxes: list[Box] = []
        self._written = 0  # pixels with data
        self._levels = max((max(like.size) - 1).bit_length() - 8, 1)  # down to 256 pixels

    def __enter__(self) -> Self:
        with self._writing():
            self._create()
            self._dataset = self._held.enter_context(open_dataset(self._path, "r+"))
            if (place := self._place) is not None:
                self._dataset.transform = place.transform
                if place.crs is not None:
                    self._dataset.crs = place.crs
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()
        self._path.unlink(missing_ok=True)

    def write(self, box: Box, values: np.ndarray) -> None:
        with self._writing():
            self._dataset.write(values[None], window=box.ranges)
        self._boxes.append(box)
        self._written += self._data_pixels(values)

    def finish(self) -> None:
        """Fills the overviews, only where there is data. GDAL's own way would visit every pixel."""
        with self._writing():
            self._held.close()
            boxes, written = self._boxes, self._written
            for level in range(self._levels):
                boxes, written = self._halve(level, boxes, written)
            with self._level(self._levels) as smallest:
                self._check(self._data_pixels(smallest.read(1)), written)
            self._dataset = self._held.enter_context(open_dataset(self._path))

    def read(self, box: Box) -> np.ndarray:
        with gdal_settings():  # which bound its cache
            return self._dataset.read(1, window=box.ranges)

    def move_to(self, path: Path) -> None:
        self._held.close()
        shutil.move(self._path, path)

    def _create(self) -> None:
        """With empty overviews, to make which GDAL would visit every pixel."""
        first = np.full((_BLOCK, _BLOCK), self._no_data, np.uint8)  # tifffile needs one to look at
        with tifffile.TiffWriter(self._path, bigtiff=Box.of(self._size).area > 2**31) as file:
            for level in range(self._levels + 1):
                whole = Box.of(self._size).coarsened((2**level, 2**level))
                file.write(
                    iter([first, *[None] * (whole.coarsened((_BLOCK, _BLOCK)).area - 1)]),
                    shape=whole.size,
                    dtype=np.uint8,
                    tile=(_BLOCK, _BLOCK),
                    compression="zlib",
                    colormap=None if self._palette is None else self._palette.T * np.uint16(257),
                    subfiletype=tifffile.FILETYPE.REDUCEDIMAGE if level else 0,
                    extratags=[("GDAL_NODATA", "s", 0, str(self._no_data), False)],
                    metadata=None,
                    software=False,
                )

    def _halve(self, level: int, boxes: list[Box], expected: int) -> tuple[list[Box], int]:
        """From one level to the next. Gives that one's boxes, and its count of data pixels."""
        found, written, halves = 0, 0, []
        with self._level(level) as finer, self._level(level + 1, "r+") as coarser:
            parts = {
                part for box in boxes for part in box.cells(_OVERVIEW_PART, Box.of(finer.shape))
            }
            for part in sorted(parts):
                values = finer.read(1, window=part.ranges)
                found += self._data_pixels(values)
                box, halved = part.coarsened((2, 2)), np.ascontiguousarray(values[::2, ::2])
                coarser.write(halved[None], window=box.ranges)
                halves.append(box)
                written += self._data_pixels(halved)
        self._check(found, expected)
        return halves, written

    def _level(self, level: int, mode: str = "r") -> Any:
        return open_dataset(self._path, mode, **({"overview_level": level - 1} if level else {}))

    def _data_pixels(self, values: np.ndarray) -> int:
        return int(np.count_nonzero(values != self._no_data))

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
