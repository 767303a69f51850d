"""Ways to draw a stream's frames other than epoch by epoch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from tqdm import tqdm

from eagle_d2.classes import IGNORE, ClassSet
from eagle_d2.storage import cached_tensors

from .check import frames_key
from .frame import Frame
from .streams import CropStream, Draw


class RareClasses:
    """DAFormer's: a class, the rarer the likelier, and then a frame with enough of it."""

    def __init__(self, pixels: np.ndarray, temperature: float, least_pixels: int) -> None:
        """`pixels` (frames, C) counts each class. A crop must hold half of `least_pixels`."""
        self.frames = [np.flatnonzero(column > least_pixels) for column in pixels.T]
        self.classes = [index for index, frames in enumerate(self.frames) if len(frames)]
        frequencies = pixels.sum(0) / max(pixels.sum(), 1)
        self.logits = (1 - frequencies[self.classes]) / temperature
        self.least_pixels = least_pixels // 2 + 1

    def __call__(self, position: int, random: np.random.Generator) -> Draw:
        wanted = int(random.choice(self.classes, p=softmax(self.logits)))
        return Draw(int(random.choice(self.frames[wanted])), wanted, self.least_pixels)


class ClassImportance:
    """SAC's: any class, then a frame by how much of that class it seems to show."""

    def __init__(self, masses: np.ndarray) -> None:
        """`masses` (frames, C) are mean probabilities."""
        masses = masses.astype(np.float64) + 1e-12
        self.cumulative = (masses / masses.sum(0)).mean(1).cumsum()

    def __call__(self, position: int, random: np.random.Generator) -> Draw:
        return Draw(int(self.cumulative.searchsorted(random.random() * self.cumulative[-1])))


@dataclass(eq=False)
class Partners:
    """At each position, the partner of the frame that another stream draws there."""

    leader: CropStream
    partners: np.ndarray  # for each of the leader's frames

    def __call__(self, position: int, random: np.random.Generator) -> Draw:
        return Draw(int(self.partners[self.leader.draw(position).frame]))


def class_pixels(frames: Sequence[Frame], classes: ClassSet) -> np.ndarray:
    """(frames, C) labelled pixels."""

    def count() -> dict[str, Tensor]:
        counts = {}
        for frame in tqdm(dict.fromkeys(frames), "Counting classes", leave=False, disable=None):
            labels = np.asarray(frame.read_labels(classes)).ravel()
            counts[frame] = np.bincount(labels, minlength=IGNORE + 1)[: len(classes)].copy()
        return {"pixels": torch.from_numpy(np.stack([counts[frame] for frame in frames]))}

    key = (frames_key(list(frames)), classes)
    return cached_tensors("class_pixels", key, count)["pixels"].numpy()
