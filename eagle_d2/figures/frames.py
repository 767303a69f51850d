"""Whole frames as small square batches, in which a view's layout shows."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
import torch

from eagle_d2.classes import ClassSet
from eagle_d2.data import Batch, get_dataset
from eagle_d2.errors import InputError
from eagle_d2.spacing import evenly_spaced

SIDE = 96


def read_frames(names: Sequence[str], classes: ClassSet, count: int, labelled: bool) -> Batch:
    frames = [
        frame for name in dict.fromkeys(names) for frame in get_dataset(name).frames(labelled)
    ]
    if len(frames) < 4:
        raise InputError(f"This figure needs four frames or more of {list(names)}.")
    return as_batch(frame.read(classes) for frame in evenly_spaced(frames, count))


def as_batch(frames: Iterable[tuple[np.ndarray, np.ndarray | None]]) -> Batch:
    images, labels = [], []
    for image, label in frames:
        label = np.zeros((1, 1), np.uint8) if label is None else label
        images.append(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
        labels.append(cv2.resize(label, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST_EXACT))
    return Batch(
        torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2), torch.from_numpy(np.stack(labels))
    )
