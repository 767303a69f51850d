"""Spots spread over all the footage, labelled or not."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from eagle_d2.errors import InputError
from eagle_d2.media import Box
from eagle_d2.media.footage import Shot
from eagle_d2.spacing import evenly_spaced
from eagle_d2.storage import atomic_path, cached_folder, files_digest

from .examples import MOST_TILES
from .features import Features, Spots

_MOST_STILLS = 60
_FRAMES_OF_A_VIDEO = (4, 30)  # the least and the most
_SPOTS = 8000


def find_stills(features: Features, shots: Sequence[Shot], problems: list[str]) -> list[Path]:
    """Photos, maps and frames of videos. Files that cannot be read are added to `problems`."""
    stills, count = [], int(np.clip(_MOST_STILLS // len(shots), *_FRAMES_OF_A_VIDEO))
    for shot in evenly_spaced(sorted(shots, key=lambda shot: shot.path), _MOST_STILLS):
        try:
            own = _frames(shot.path, count) if shot.is_video else [shot.path]
            stills += [path for path in own if features.grid(path, 1).tiles]
        except InputError as error:
            problems.append(str(error))
    return evenly_spaced(stills, _MOST_STILLS)


def surveyed_tiles(
    features: Features,
    stills: Sequence[Path],
    zoom: float,
    random: np.random.Generator | None = None,
) -> list[tuple[Path, Box]]:
    """Their cores. They do not depend on the labels, so more labels need no more of them."""
    cores = [(path, core) for path in stills for _, core in features.grid(path, zoom).tiles]
    order = (random or np.random.default_rng(0)).permutation(len(cores))
    return [cores[at] for at in np.sort(order[:MOST_TILES])]


def survey(features: Features, stills: Sequence[Path], zoom: float) -> Spots:
    random = np.random.default_rng(0)
    chosen = surveyed_tiles(features, stills, zoom, random)
    paths, boxes = np.array([str(at) for at, _ in chosen]), np.array([at for _, at in chosen])
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    owners = np.repeat(np.arange(len(boxes)), np.ceil(_SPOTS * areas / areas.sum()).astype(int))
    return Spots(paths[owners], random.integers(boxes[owners, :2], boxes[owners, 2:]))


def _frames(path: Path, count: int) -> list[Path]:
    """As files in the cache, so that a video is decoded once."""
    from eagle_d2.media.video import Video  # FFmpeg takes a moment to load

    folder = cached_folder("stills", (files_digest([str(path)]), count))
    if not (done := folder / "done").exists():
        for index, image in enumerate(Video(path).sample(count)):
            with atomic_path(folder / f"frame_{index:02}.png") as partial:
                Image.fromarray(image).save(partial, compress_level=1)
        done.touch()
    return sorted(folder.glob("frame_*.png"))
