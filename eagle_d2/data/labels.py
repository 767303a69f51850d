"""Decoding label files into class indices. Training, scoring and checks all read through here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from eagle_d2.classes import IGNORE, IGNORED_CATEGORY, ClassSet
from eagle_d2.classes.palette import Colour
from eagle_d2.errors import InputError
from eagle_d2.media.photos import open_image, read_sixteen_bits

LabelValue = int | Colour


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

    @classmethod
    def from_names(cls, names: Sequence[str], ignored: Iterable[int] = ()) -> "LabelFormat":
        """Ids are positions in `names`."""
        return cls({**dict(enumerate(names)), **dict.fromkeys(ignored, IGNORED_CATEGORY)})

    def read(self, path: str | Path, classes: ClassSet) -> np.ndarray:
        """(H, W) uint8 class indices, with 255 for ignored pixels."""
        by_colour = isinstance(next(iter(self.categories)), tuple)
        values = _read_colours(path) if by_colour else self._read_ids(path)
        present = np.flatnonzero(np.bincount(values.ravel()))
        labels = [_unpack(value) if by_colour else value for value in present.tolist()]
        categories = [self._category(label) for label in labels]
        unknown = [label for label, name in zip(labels, categories, strict=True) if name is None]
        if unknown:
            raise InputError(
                f"{path}: unknown label {'colour' if by_colour else 'value'} "
                + ", ".join(map(str, unknown[:5]))
                + (f" and {len(unknown) - 5} more" if len(unknown) > 5 else "")
            )
        table = np.zeros(present[-1] + 1, np.uint8)
        table[present] = [classes.index_of(str(name)) for name in categories]
        indices = table[values]
        for category in self.blend_categories:
            mask = np.isin(values, present[[name == category for name in categories]])
            solid = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
            # The anti-aliased rim of a solid region is not a thin line.
            indices[mask & (cv2.dilate(solid, np.ones((3, 3))) == 0)] = IGNORE
        return indices

    def without_mixed(self, classes: ClassSet) -> "LabelFormat":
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

    def _category(self, label: LabelValue) -> str | None:
        if label in self.categories:
            return self.categories[label]
        if self.colour_tolerance:
            colours = list(self.categories)
            distances = np.linalg.norm(np.subtract(colours, label), axis=1)
            if distances.min() <= self.colour_tolerance:
                return self.categories[colours[distances.argmin()]]
        return IGNORED_CATEGORY if self.ignore_unknown else None

    def _read_ids(self, path: str | Path) -> np.ndarray:
        with open_image(path) as image:
            values = np.asarray(image)  # a palette file gives its indices
        if self.id_channel is not None and values.ndim == 3:
            return read_sixteen_bits(path, self.id_channel)
        if values.ndim == 3:
            if values.shape[2] >= 3 and (values[..., 1:3] != values[..., :1]).any():
                raise InputError(f"{path}: holds colours, but this data set's labels are ids")
            values = values[..., 0]
        if values.dtype.kind == "f" or values.min() < 0 or values.max() >= 2**16:
            raise InputError(f"{path}: label ids must be integers from 0 to 65535")
        return values.astype(np.uint8) if values.dtype == bool else values


def _read_colours(path: str | Path) -> np.ndarray:
    """(H, W) integers 0xBBGGRR."""
    with open_image(path) as image:
        return np.asarray(image.convert("RGBA")).view("<u4")[..., 0] & 0xFFFFFF


def _unpack(packed: int) -> Colour:
    red, green, blue = packed.to_bytes(3, "little")
    return red, green, blue
