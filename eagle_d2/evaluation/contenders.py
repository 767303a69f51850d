"""What is scored: a model, or masks that exist. Both give class indices a part at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from eagle_d2.classes import IGNORE
from eagle_d2.errors import InputError
from eagle_d2.media import Box, Source
from eagle_d2.media.footage import Footage, Shot
from eagle_d2.media.labels import read_masks

if TYPE_CHECKING:
    from eagle_d2.runtime import Predictor

MAP_CELL = (1024, 1024)

# From a part to its (h, w) uint8 class indices, or to None if it has none.
Predict = Callable[[Box], np.ndarray | None]


class Contender(Protocol):
    classes: Sequence[str]
    facts: dict[str, str]  # by which the report says what was scored

    def on(self, shot: Shot, source: Source) -> tuple[Iterable[Box], Predict]:
        """The parts, to be asked for in their order. A photo is one."""


class Model:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.classes: Sequence[str] = predictor.classes
        self.facts = {"weights": predictor.weights.name, "device": str(predictor.network.device)}

    def on(self, shot: Shot, source: Source) -> tuple[Iterable[Box], Predict]:
        predictor = self._predictor
        if not source.is_map:
            return [Box.of(source.size)], lambda _: predictor(source)
        segmentation = predictor.segmentation(source, predictor.scale_of(source))

        def predict(part: Box) -> np.ndarray | None:
            piece = segmentation.piece(part)
            return None if piece is None else piece.ids

        return segmentation.parts(), predict


class SavedMasks:
    def __init__(self, path: Path, shots: Sequence[Shot]) -> None:
        masks = read_masks(path, Footage(list(shots)))
        self._path, self._problems = path, masks.problems
        self._pictures = {picture.shot: picture for picture in masks.pictures}
        self.classes: Sequence[str] = masks.names
        self.facts = {"predictions": str(path)}

    def on(self, shot: Shot, source: Source) -> tuple[Iterable[Box], Predict]:
        if shot not in self._pictures:
            reason = next((f" ({at})" for at in self._problems if str(shot.path) in at), "")
            raise InputError(f"{shot.path}: has no mask in {self._path}{reason}")
        whole = Box.of(source.size)
        parts = whole.cells(MAP_CELL) if source.is_map else [whole]
        return parts, partial(self._read, shot, source)

    def _read(self, shot: Shot, source: Source, part: Box) -> np.ndarray | None:
        """Other tools may have given a class to pixels that hold no data."""
        if (window := source.read(part)) is None:
            return None
        ids = self._pictures[shot].rasterise(part)
        return ids if window.valid is None else np.where(window.valid, ids, np.uint8(IGNORE))
