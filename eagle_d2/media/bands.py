"""Which of a raster's bands make its picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eagle_d2.errors import InputError
from eagle_d2.spacing import evenly_spaced

from .box import Box

_COLOURS = ("red", "green", "blue")
_SAMPLES = 13


def picture_bands(dataset: Any, given: Sequence[int] | None, name: str) -> list[int]:
    """Red, green and blue, or one band of grey or of palette indices. Counted from 1."""
    if given:
        if len(given) not in (1, 3) or not set(given) <= set(dataset.indexes):
            raise InputError(
                f"{name}: --bands takes one or three numbers from 1 to {dataset.count}, "
                f"but is {' '.join(map(str, given))}."
            )
        return list(given)
    described = [(text or "").strip().lower() for text in dataset.descriptions]
    roles = [role.name for role in dataset.colorinterp]
    for names in (described, roles):
        if set(_COLOURS) <= set(names):
            return [names.index(colour) + 1 for colour in _COLOURS]
    plain = [index for index in dataset.indexes if roles[index - 1] != "alpha"]
    # One band of floats or signed values is more often a height model than a picture.
    if len(plain) == 3 or (len(plain) == 1 and dataset.dtypes[0] in ("uint8", "uint16")):
        return plain
    raise InputError(
        f"{name}: has {dataset.count} band(s) of {dataset.dtypes[0]}, and does not say which are "
        "red, green and blue. Name them, as in `--bands 1 2 3` or `--bands 3 2 1`, or name one "
        "grey band, as in `--bands 1`."
    )


def alpha_band(dataset: Any, picture: Sequence[int]) -> int | None:
    """GDAL calls any fourth band of bytes alpha, also one that is a picture in infrared."""
    roles = zip(dataset.indexes, dataset.colorinterp, strict=True)
    index = next((index for index, role in roles if role.name == "alpha"), None)
    if index is None or index in picture:
        return None
    for box in evenly_spaced(list(Box.of(dataset.shape).cells((256, 256))), _SAMPLES):
        values = dataset.read(index, window=box.ranges)
        if (seen := values[values > 0]).size > values.size // 10:
            # Alpha has one value, but for the rim of the data.
            return index if (seen == np.median(seen)).mean() > 0.3 else None
    return index
