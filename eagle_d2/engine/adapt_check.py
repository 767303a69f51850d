"""Whether adapting has helped, as far as frames without labels can tell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eagle_d2.classes import IGNORE
from eagle_d2.classes.scores import count_confusion

Masks = Sequence[np.ndarray]  # class indices (H, W), one for each held-out frame

LEAST_GAIN = 0.1  # points of mIoU
LEAST_KEPT = 75  # mIoU with its earlier masks, of a model that has taught itself
_LEAST_SHARE = 0.001  # of the pixels; the IoU of a rarer class is mostly chance


class Verdict(NamedTuple):
    helped: bool
    measured: str  # in whole sentences


def by_teacher(teacher: Masks, before: Masks, after: Masks) -> Verdict:
    """A student has gained if it has come closer to the better model that teaches it."""
    classes = _common_classes(teacher)
    was, now = (_agreement(teacher, masks, classes) for masks in (before, after))
    return Verdict(
        now >= was + LEAST_GAIN,
        f"On {len(teacher)} held-out frame(s), the masks' agreement with the teacher's went from "
        f"{was:.1f} to {now:.1f} mIoU.",
    )


def by_mirror(before: tuple[Masks, Masks], after: tuple[Masks, Masks]) -> Verdict:
    """Each model's masks of the frames, and those of their mirror images, mirrored back.

    A model that teaches itself would always agree with its teacher. It has gained if it has become
    steadier, which training does not ask of it. One that says the same everywhere is steady too, so
    it must also have kept most of its masks.
    """
    classes = _common_classes(before[0])
    was, now = (_agreement(*masks, classes) for masks in (before, after))
    kept = _agreement(before[0], after[0], classes)
    return Verdict(
        now >= was + LEAST_GAIN and kept >= LEAST_KEPT,
        f"On {len(before[0])} held-out frame(s), the masks' agreement with those of the mirrored "
        f"frames went from {was:.1f} to {now:.1f} mIoU. The new masks agree with the old at "
        f"{kept:.1f} mIoU, where {LEAST_KEPT} is needed.",
    )


def _common_classes(masks: Masks) -> np.ndarray:
    pixels = np.sum([np.bincount(mask.ravel(), minlength=IGNORE + 1) for mask in masks], 0)
    return np.flatnonzero(pixels[:IGNORE] >= _LEAST_SHARE * pixels.sum())


def _agreement(first: Masks, second: Masks, classes: np.ndarray) -> float:
    """The mean IoU of these classes. One that has vanished from both scores 0."""
    pairs = zip(first, second, strict=True)
    confusion = np.sum([count_confusion(*pair, IGNORE) for pair in pairs], 0)
    hits = confusion.diagonal()
    unions = confusion.sum(0) + confusion.sum(1) - hits
    return float(100 * np.mean(hits[classes] / unions[classes].clip(min=1)))
