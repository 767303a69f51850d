"""A data set whose labels are as a labelling tool or a GIS saved them."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.media.footage import find_footage
from eagle_d2.media.labels import Labels, read_labels, with_background

from .dataset import Dataset, Listing, match_folders
from .frame import Frame
from .labels import LabelFormat

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class DrawnFormat(LabelFormat):
    """Its `repr`, which keys the cache, changes with any of the labels' files."""

    checksum: int = 0

    def checksums(self) -> list[int]:
        return [self.checksum]


@dataclass(frozen=True, kw_only=True)
class DrawnDataset(Dataset):
    """Its one layout gives only the images."""

    labels: Path
    class_field: str | None = None
    unlabelled: str | None = None  # `background` or `unknown`; by default the labels tell

    @property
    def has_labels(self) -> bool:
        return True

    def depth_files(self) -> dict[str, str]:
        raise InputError(f"Data set {self.name} has no depth maps.")

    def list_files(self, labelled: bool) -> Listing:
        if labelled:
            return Listing(list(self._frames))
        listing = super().list_files(labelled)
        if any(map(self.labels.is_relative_to, self._folders)):  # masks may lie among the images
            shots = [*(at.shot for at in self._read.pictures), *self._read.unlabelled]
            masks = {str(shot.path) for shot in {*find_footage(self._folders).shots} - {*shots}}
            listing.frames = [frame for frame in listing.frames if frame.image not in masks]
        return listing

    @property
    def _folders(self) -> list[Path]:
        root, layout = self._locate(labelled=False)
        return match_folders(root, layout.images)

    @cached_property
    def _read(self) -> Labels:
        return read_labels(self.labels, find_footage(self._folders), self.class_field)

    @cached_property
    def _frames(self) -> list[Frame]:
        labels, notes = self._read, list(self._read.problems)
        if labels.unlabelled:
            notes.append(f"{len(labels.unlabelled)} file(s) have no labels, and are left out.")
        if self.unlabelled == "background" or (self.unlabelled is None and labels.are_complete):
            labels, guesses = with_background(labels, guesses_extent=self.unlabelled is None)
            if self.unlabelled is None:
                notes += [*guesses, "What is not outlined is `other`. UNLABELLED changes that."]
        if notes:
            logger.warning("Data set %s:%s", self.name, bullet_list(notes))
        checksum = _checksum(labels.files, f"{self.class_field} {self.unlabelled}")
        label_format = DrawnFormat(dict(enumerate(labels.names)), checksum=checksum)
        return [
            Frame(str(picture.shot.path), str(labels.files[0]), label_format, picture)
            for picture in labels.pictures
        ]


def _checksum(files: Sequence[Path], settings: str) -> int:
    checksum = zlib.crc32(settings.encode())
    for file in files:
        checksum = zlib.crc32(file.read_bytes(), checksum)
    return checksum
