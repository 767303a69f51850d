"""The finished work of an unfinished video: its key frames' probabilities, and whole stretches.

It is a folder beside the record, and has the record's format. Each file is whole or absent.
"""

import io
import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from eagle_d2.storage import atomic_path, write_text

from ..areas import Row
from .frames import Key


@dataclass
class Stretch:
    """Frames that follow each other, of which the last is a key frame."""

    kinds: list[str]  # of output that were written for them
    size: list[int]  # of the overlay, which keeps that of the video's first frame
    pixels: list[Row] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    scale: str = ""
    counts: list[list[int]] = field(default_factory=list)  # of the whole video so far, for `Trust`

    @property
    def numbers(self) -> list[int]:
        return [row[0] for row in self.pixels]


class Progress:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.stretches: list[Stretch] = []

    def take_up(self, is_of_use: Callable[[Stretch], bool]) -> None:
        """Reads an earlier job's stretches. Unless all are of use, it starts with none."""
        while (path := self._table(len(self.stretches))).exists():
            self.stretches.append(Stretch(**json.loads(path.read_bytes())))
        if self.stretches and not (
            all(map(is_of_use, self.stretches)) and self._key(self.last_number).exists()
        ):
            for index in reversed(range(len(self.stretches))):
                self._table(index).unlink()
            self.stretches = []

    @property
    def last_number(self) -> int:
        """Of the stretches' last frame, or -1."""
        return self.stretches[-1].numbers[-1] if self.stretches else -1

    def overlay(self, index: int) -> Path:
        return self._folder / f"{index}.mp4"

    def add(self, stretch: Stretch) -> None:
        write_text(self._table(len(self.stretches)), json.dumps(vars(stretch)))
        self.stretches.append(stretch)

    def key(self, number: int) -> Key | None:
        if not (path := self._key(number)).exists():
            return None
        return Key(**np.load(io.BytesIO(zlib.decompress(path.read_bytes()))))

    def keep_key(self, number: int, key: Key) -> None:
        np.savez(arrays := io.BytesIO(), **key._asdict())
        with atomic_path(self._key(number)) as partial:
            partial.write_bytes(zlib.compress(arrays.getvalue(), 1))  # NumPy's level is far slower

    def drop_keys(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self._key(number).unlink(missing_ok=True)

    def _table(self, index: int) -> Path:
        return self._folder / f"{index}.json"

    def _key(self, number: int) -> Path:
        return self._folder / f"{number}.key"
