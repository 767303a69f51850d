"""The footage as JPEG squares, at full size and at each half of that."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from eagle_d2.errors import InputError
from eagle_d2.media import Box, Source, open_source
from eagle_d2.media.box import Size
from eagle_d2.media.opening import may_be_raster
from eagle_d2.media.photos import Photo

SIDE = 1024
_HELD_PIXELS = 100_000_000  # of the photos that stay decoded


class Display:
    def __init__(self, bands: Sequence[int] | None) -> None:
        self._bands, self._lock = bands, threading.Lock()
        self._photos: dict[Path, Source] = {}  # the latest last

    def size(self, path: Path) -> Size:
        with self._opened(path) as source:
            return source.size

    def square(self, path: Path, level: int, row: int, column: int) -> bytes:
        """At `level` n, a pixel of the square shows 2ⁿ of the picture's along each side."""
        with self._opened(path) as source:
            step = 2 ** min(level, 24)
            box = Box.of((SIDE * step,) * 2).moved(row * SIDE * step, column * SIDE * step)
            if (inside := box.overlap(Box.of(source.size))) is None:
                raise InputError(f"{path}: has no such part.")
            height, width = (-(-length // step) for length in inside.size)
            spare = min(step, 2)  # GDAL picks single pixels, and four of those look smooth
            pixels = source.glimpse(inside, (height * spare, width * spare))
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 88, colorsubsampling="420")

    @contextmanager
    def _opened(self, path: Path) -> Iterator[Source]:
        """A raster is opened for each request, as GDAL's handles belong to one thread."""
        if path not in self._photos and may_be_raster(path):
            with open_source(path, self._bands) as source:
                if not isinstance(source, Photo):
                    yield source
                    return
        with self._lock:
            photos = self._photos
            photos[path] = photo = photos.pop(path, None) or open_source(path, self._bands)
            while (
                len(photos) > 1
                and sum(Box.of(at.size).area for at in photos.values()) > _HELD_PIXELS
            ):
                del photos[next(iter(photos))]
        yield photo
