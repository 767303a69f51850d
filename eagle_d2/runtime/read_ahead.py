"""Reading a map's next cells in a thread, while a GPU runs the last ones."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from eagle_d2.media import Box, Source, Window
from eagle_d2.media.box import Size
from eagle_d2.media.rasters import gdal_settings

from .wrapped_source import WrappedSource

_CELLS_AHEAD = 3
_ROWS_OF_GUESSES = 8  # a part's tiles span several rows of cells


class ReadAhead(WrappedSource):
    """After each window, it reads those to its right or, of a file in strips, the next strip."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._thread = ThreadPoolExecutor(1)  # for all reading, as GDAL allows one at a time
        self._guesses: dict[Box, Future[Window | None]] = {}
        self._cell = source.cell

    def read(self, box: Box) -> Window | None:
        wanted = self._guesses.pop(box, None) or self._submit(self._source.read, box)
        (height, width), in_strips = box.size, self._cell[1] >= self.size[1]
        steps = [(height, 0)] if in_strips else [(0, n * width) for n in range(1, _CELLS_AHEAD + 1)]
        for step in steps:
            guess = box.moved(*step).overlap(Box.of(self.size))
            if guess is not None and guess not in self._guesses:
                self._guesses[guess] = self._submit(self._source.read, guess)
        for stale in list(self._guesses)[: -_ROWS_OF_GUESSES * len(steps)]:
            self._guesses.pop(stale).cancel()
        return wanted.result()

    def notes(self) -> list[str]:
        return self._submit(self._source.notes).result()

    @property
    def cell(self) -> Size:
        return self._cell

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _submit[T](self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        # Some of GDAL's settings hold for one thread only.
        return self._thread.submit(gdal_settings()(function), *arguments)
