"""The class indices of one picture, as outputs read them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from eagle_d2.classes import IGNORE
from eagle_d2.media import Box, Source
from eagle_d2.media.box import Size

from ..pipeline import Piece


class Legend(NamedTuple):
    classes: tuple[str, ...]
    palette: np.ndarray  # (256, 3) RGB by class index
    counted: Mapping[int, str] = {}  # the classes that are listed as objects, by index

    @property
    def colours(self) -> list[str]:
        """As in CSS."""
        return [f"#{bytes(colour).hex()}" for colour in self.palette[: len(self.classes)]]


class Result(ABC):
    """It is given pieces as they are finished, and is then read."""

    stem = ""  # of a photo's or a frame's files, below their folders
    zoom = 1.0  # the factor by which the source was resized for the network

    def __init__(self, source: Source, legend: Legend, with_confidence: bool = False) -> None:
        self.source, self.legend, self.with_confidence = source, legend, with_confidence
        self.boxes: list[Box] = []  # those that hold data

    @abstractmethod
    def add(self, piece: Piece) -> None: ...

    def restore(self, piece: Piece, cells: Iterable[Box]) -> None:
        """As `add`, for a piece that another run made from those cells of the source."""
        self.add(piece)

    @abstractmethod
    def ids(self, box: Box) -> np.ndarray:
        """(h, w) uint8, and 255 where there is no data."""

    @abstractmethod
    def confidence(self, box: Box) -> np.ndarray:
        """(h, w) uint8, if it was made `with_confidence`."""

    def all_ids(self) -> np.ndarray:
        return self.ids(Box.of(self.source.size))

    @abstractmethod
    def view(self, longest: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The picture and its ids, no longer than that, or with 0 as large as can be held."""

    @abstractmethod
    def save_confidence(self, path: Path) -> None:
        """As one band of bytes, if it was made `with_confidence`."""

    def move_to(self, path: Path) -> None:
        """A map's ids are a file already. Nothing can be read after this."""
        raise NotImplementedError


class PhotoResult(Result):
    def __init__(
        self, source: Source, legend: Legend, with_confidence: bool = False, stem: str = ""
    ) -> None:
        super().__init__(source, legend, with_confidence)
        self.stem = stem
        self._confidence = np.zeros(source.size if with_confidence else 0, np.uint8)
        self._ids = np.full(source.size, IGNORE, np.uint8)
        self._views: dict[Size, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, piece: Piece) -> None:
        self._ids[piece.box.slices] = piece.ids
        if self.with_confidence and piece.confidence is not None:
            self._confidence[piece.box.slices] = piece.confidence
        self.boxes.append(piece.box)

    def ids(self, box: Box) -> np.ndarray:
        return self._ids[box.slices]

    def confidence(self, box: Box) -> np.ndarray:
        return self._confidence[box.slices]

    def view(self, longest: int = 0) -> tuple[np.ndarray, np.ndarray]:
        size = fitted(self.source.size, longest)
        if size not in self._views:
            whole = size == self.source.size
            view = (self.source.pixels(), self._ids) if whole else shrunk(*self.view(), size)
            self._views[size] = view
        return self._views[size]

    def save_confidence(self, path: Path) -> None:
        save_picture(self._confidence, path)


def save_picture(pixels: np.ndarray, path: Path) -> None:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1  # as a label of a turned photo, it could lie either way
    Image.fromarray(pixels).save(path, compress_level=1, quality=90, exif=exif)


def fitted(size: Size, longest: int) -> Size:
    factor = min(longest / max(size), 1) if longest else 1
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)


def shrunk(picture: np.ndarray, ids: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    return (
        shrunk_picture(picture, size),
        cv2.resize(ids, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT),
    )


def shrunk_picture(picture: np.ndarray, size: Size) -> np.ndarray:
    """Good enough to look at, and far quicker than an average of all pixels."""
    step = max(min(picture.shape[0] // size[0], picture.shape[1] // size[1]) // 2, 1)
    return cv2.resize(picture[::step, ::step], size[::-1])
