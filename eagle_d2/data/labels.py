"""Decoding label files into class indices. Training, scoring and checks all read through here."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from eagle_d2.classes import IGNORE, IGNORED_CATEGORY, ClassSet
from eagle_d2.classes.palette import Colour
from eagle_d2.errors import InputError
from eagle_d2.media.label_files import read_label_file, unknown_labels

LabelValue = int | Colour

WHITE_MASKS = (
    "255 is ignored unless IDS names it. If it marks a class, write `NAME: 255`, and if not, "
    "`ignore: 255`"
)


@dataclass(frozen=True, eq=False)
class LabelFormat:
    """What the values in a data set's label files mean."""

    categories: Mapping[LabelValue, str]  # from an id, or from an RGB colour; never both kinds
    id_channel: int | None = None  # ids lie in this RGB channel of a 16-bit file
    # For labels resized with interpolation: a colour takes the nearest one this close to it.
    colour_tolerance: float = 0
    # Categories whose colour is also a blend of two others. Their thin lines are ignored.
    blend_categories: tuple[str, ...] = ()
    ignore_unknown: bool = False
    # Pairs of a category and another that its pixels may be, as the data set does not label that.
    mixed: tuple[tuple[str, str], ...] = ()
    assumes_ignore: bool = False  # 255 is ignored by custom, and not because the user said so

    @classmethod
    def from_names(cls, names: Sequence[str], ignored: Iterable[int] = ()) -> LabelFormat:
        """Ids are positions in `names`."""
        return cls({**dict(enumerate(names)), **dict.fromkeys(ignored, IGNORED_CATEGORY)})

    def read(
        self, path: str | Path, classes: ClassSet, image: str | Path | None = None
    ) -> np.ndarray:
        """(H, W) uint8 class indices, with 255 for ignored pixels, as they lie on `image`."""
        by_colour = isinstance(next(iter(self.categories)), tuple)
        file = read_label_file(path)
        codes, present, labels = file.distinct(by_colour, self.id_channel)
        categories = [self._category(label, file.nodata) for label in labels]
        if self._is_white_mask(labels) and file.nodata != IGNORE:
            raise InputError(f"{path}: marks pixels with 255, and none with 1. {WHITE_MASKS}")
        unknown = [label for label, name in zip(labels, categories, strict=True) if name is None]
        if unknown:
            raise unknown_labels(path, unknown)
        table = np.zeros(present[-1] + 1, np.uint8)
        table[present] = [classes.index_of(str(name)) for name in categories]
        indices = table[codes]
        for category in self.blend_categories:
            mask = np.isin(codes, present[[name == category for name in categories]])
            solid = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
            # The anti-aliased rim of a solid region is not a thin line.
            indices[mask & (cv2.dilate(solid, np.ones((3, 3))) == 0)] = IGNORE
        return file.aligned(indices, image)

    def translated(self, ids: np.ndarray, classes: ClassSet) -> np.ndarray:
        """Class indices, from (H, W) uint8 ids. Those that it does not list are ignored."""
        names = (self.categories.get(value, IGNORED_CATEGORY) for value in range(IGNORE + 1))
        return cv2.LUT(ids, np.array([*map(classes.index_of, names)], np.uint8))

    def checksums(self) -> list[int]:
        """Of whatever the labels depend on, besides each frame's own file and the categories."""
        return []

    def without_mixed(self, classes: ClassSet) -> LabelFormat:
        """Ignores the categories that cover two of these classes."""
        dropped = [
            own for own, also in self.mixed if classes.index_of(own) != classes.index_of(also)
        ]
        categories = {
            value: IGNORED_CATEGORY if name in dropped else name
            for value, name in self.categories.items()
        }
        return replace(self, categories=categories)

    def merged_into(self, classes: ClassSet) -> dict[str, list[str]]:
        """The categories that make up each class, and those that are ignored."""
        names = dict(enumerate(classes.names)) | {IGNORE: IGNORED_CATEGORY}
        merged: dict[str, list[str]] = {name: [] for name in names.values()}
        for category in dict.fromkeys(self.categories.values()):
            if category != IGNORED_CATEGORY:
                merged[names[classes.index_of(category)]].append(category)
        return merged

    def _category(self, label: Any, nodata: float | None) -> str | None:
        if label in self.categories:
            return self.categories[label]
        if label == nodata or (isinstance(label, float) and math.isnan(label)):
            return IGNORED_CATEGORY
        if self.colour_tolerance:
            colours = list(self.categories)
            distances = np.linalg.norm(np.subtract(colours, label), axis=1)
            if distances.min() <= self.colour_tolerance:
                return self.categories[colours[distances.argmin()]]
        return IGNORED_CATEGORY if self.ignore_unknown else None

    def _is_white_mask(self, labels: list[Any]) -> bool:
        """Tools save a mask of one class in black and white, where the table expects 0 and 1."""
        is_binary = self.assumes_ignore and self.categories.keys() - {0, IGNORE} == {1}
        return is_binary and set(labels) - {0} == {IGNORE}
