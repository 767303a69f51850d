"""A map's result: GeoTIFFs that are written window by window, and a reduced view."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from eagle_d2.classes import IGNORE
from eagle_d2.media import Box, Source, Window
from eagle_d2.media.box import Size

from ..pipeline import Piece
from ..wrapped_source import WrappedSource
from .result import Legend, Result, fitted, shrunk, shrunk_picture
from .tiled_band import TiledBand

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

    def __init__(
        self,
        source: ViewedSource,
        legend: Legend,
        scratch: Callable[[str], Path],
        with_confidence: bool = False,
    ) -> None:
        """`scratch` gives a place for an unfinished file of that content."""
        super().__init__(source, legend, with_confidence)
        self._ids = TiledBand(scratch("ids"), source, IGNORE, legend.palette)
        self._confidence = TiledBand(scratch("confidence"), source, 0)
        self._bands = [self._ids, self._confidence] if with_confidence else [self._ids]
        self._shown_ids = np.full(source.picture.shape[:2], IGNORE, np.uint8)

    def __enter__(self) -> Self:
        with ExitStack() as held:
            for band in self._bands:
                held.enter_context(band)
            self._held = held.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    def add(self, piece: Piece) -> None:
        self._ids.write(piece.box, piece.ids)
        if self.with_confidence and piece.confidence is not None:
            self._confidence.write(piece.box, piece.confidence)
        self.boxes.append(piece.box)
        if shown := self.source.shown(piece.box):
            own, reduced = shown
            self._shown_ids[reduced.slices] = cv2.resize(
                piece.ids[own.slices], reduced.size[::-1], interpolation=cv2.INTER_NEAREST_EXACT
            )

    def restore(self, piece: Piece, cells: Iterable[Box]) -> None:
        self.source.show(cells)
        self.add(piece)

    def finish(self) -> None:
        for band in self._bands:
            band.finish()

    def ids(self, box: Box) -> np.ndarray:
        return self._ids.read(box)

    def confidence(self, box: Box) -> np.ndarray:
        return self._confidence.read(box)

    def view(self, longest: int = 0) -> tuple[np.ndarray, np.ndarray]:
        picture, ids = self.source.picture, self._shown_ids
        return shrunk(picture, ids, fitted(ids.shape, longest)) if longest else (picture, ids)

    def move_to(self, path: Path) -> None:
        self._ids.move_to(path)

    def save_confidence(self, path: Path) -> None:
        self._confidence.move_to(path)
