"""The frames of a user's footage that `adapt` learns from, and those that it checks on."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from eagle_d2.data.augmentation import resize
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.media import read_image
from eagle_d2.media.footage import Shot, find_footage
from eagle_d2.media.video import Video
from eagle_d2.spacing import evenly_spaced

logger = logging.getLogger(__name__)

MOST_FRAMES = 300
MOST_HELD_OUT = 8
_LEAST_CONTRAST = 3  # the deviation, in levels of 255, below which a frame shows only noise


def save_frames(targets: Sequence[Path], folder: Path, short_edge: int) -> list[Path]:
    """At most MOST_FRAMES, shared equally by the files, and no larger than training needs.

    Files that cannot be read, and blank frames, are named and passed over.
    """
    footage = find_footage(targets)
    shots, problems = evenly_spaced(footage.shots, MOST_FRAMES), footage.problems
    videos = sum(shot.is_video for shot in shots)
    per_video = (MOST_FRAMES - len(shots)) // max(videos, 1) + 1
    folder.mkdir()
    saved: list[Path] = []
    blank: dict[str, None] = {}
    for shot in tqdm(shots, "Reading footage", leave=False, disable=None):
        try:
            for frame in _frames(shot, per_video):
                scale = min(short_edge / min(frame.shape[:2]), 1)
                frame = resize(
                    frame, (round(frame.shape[1] * scale), round(frame.shape[0] * scale))
                )
                if frame[::4, ::4].std((0, 1)).max() < _LEAST_CONTRAST:
                    blank[f"{shot.path}: {'a frame ' * shot.is_video}is blank"] = None
                else:
                    saved.append(folder / f"{len(saved):04d}.bmp")
                    Image.fromarray(frame).save(saved[-1])
        except InputError as error:
            problems.append(str(error))
    if not (saved or blank):
        raise InputError(f"None of the footage can be read:{bullet_list(problems)}")
    if passed := [*problems, *blank]:
        logger.warning("Passing over these:%s", bullet_list(passed, len(passed)))
    return saved


def split_frames(frames: list[Path], most_learned: int) -> tuple[list[Path], list[Path]]:
    """Of two or more: those to learn from, and about a fifth to hold out. Both span the footage."""
    count = min(max(round(len(frames) / 5), 1), MOST_HELD_OUT)
    held_out = evenly_spaced(frames[len(frames) // (2 * count) :], count)
    return evenly_spaced([path for path in frames if path not in held_out], most_learned), held_out


def _frames(shot: Shot, count: int) -> Iterator[np.ndarray]:
    if not shot.is_video:
        yield read_image(shot.path)
        return
    video = Video(shot.path)
    yield from video.sample(count)
    if video.damage:
        raise InputError(f"{video.damage}, so only what decodes is used")
