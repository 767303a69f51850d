"""Decoded copies of frames on disk. Unpacking a picture takes far longer than cropping it."""

import itertools
import os
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from eagle_d2.classes import ClassSet
from eagle_d2.storage import cached_tensors

from .check import frames_key
from .frame import Frame

_LARGE_FILE_BYTES = 5_000_000
_MANY_CROPS = 100  # of one frame


def images_to_cache(frames: Iterable[Frame], crops: int, limit: int) -> frozenset[str]:
    """The first `limit` that are large, or of which a run of so many crops cuts many."""
    paths = dict.fromkeys(frame.image for frame in frames)
    least_bytes = 0 if crops >= _MANY_CROPS * len(paths) else _LARGE_FILE_BYTES
    large = (path for path in paths if os.path.getsize(path) > least_bytes)
    return frozenset(itertools.islice(large, limit))


def read_cached(frame: Frame, classes: ClassSet) -> tuple[np.ndarray, np.ndarray | None]:
    """As `frame.read`, but mapped into memory, so that a crop reads only its own part."""

    def decode() -> dict[str, Tensor]:
        parts = zip(("image", "labels"), frame.read(classes), strict=True)
        return {name: torch.from_numpy(part) for name, part in parts if part is not None}

    key = (frames_key([frame]), classes if frame.label else None)
    tensors = cached_tensors("frames", key, decode)
    return tensors["image"].numpy(), tensors["labels"].numpy() if frame.label else None
