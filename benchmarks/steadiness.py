"""Measure how much a video's masks flicker and how right they are, and print a table."""

import argparse
import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.classes import IGNORE, ClassSet
from eagle_d2.data import get_dataset
from eagle_d2.data.dataset import datasets_root
from eagle_d2.errors import InputError
from eagle_d2.media import Source, read_image
from eagle_d2.media.video import Video
from eagle_d2.runtime import Patch, Predictor
from eagle_d2.runtime.video.motion import places

from .clips import RATE, Labelled, camera_move, town_flight

_CLASSES = ClassSet()
_SHARED = len(_CLASSES.names) - 1  # all but `other`
_TOWNS, _STILLS, _FRAMES = 5, 6, 61
_CELLS = (270, 480)  # of a town frame, as the released networks give half its resolution

Way = Callable[[Predictor, Iterable[np.ndarray], float], Iterable[np.ndarray]]
WAYS: dict[str, Way] = {
    "single frames": lambda predictor, images, rate: map(predictor, images),
    "steady, the network on every frame": lambda predictor, *clip: predictor.stream(*clip, 0),
    "steady, by default": lambda predictor, *clip: predictor.stream(*clip),
}


def flicker(images: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> float:
    """The share of pixels whose class differs from the last frame's, moved by the optical flow."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images]
    shares = []
    for (last_grey, last), (grey, mask) in itertools.pairwise(zip(greys, masks, strict=True)):
        sources = places(grey.shape) + finder.calc(grey, last_grey, None)  # type: ignore[call-overload]
        moved = cv2.remap(last, sources, None, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        shares.append((moved != mask).mean())
    return 100 * float(np.mean(shares))


def real_clips(predictor: Predictor) -> Iterator[tuple[str, list[str]]]:
    for path in sorted((datasets_root() / "sites/videos").glob("*.mp4")):
        video = Video(path)
        images = [frame.image for frame in video]
        masks = [list(way(predictor, images, float(video.rate))) for way in WAYS.values()]
        yield f"{path.stem}: flicker", [f"{flicker(images, own):.1f}%" for own in masks]
        same = [(np.stack(own) == np.stack(masks[0])).mean() for own in masks]
        yield f"{path.stem}: pixels as in single frames", [f"{share:.1%}" for share in same]


def town(predictor: Predictor) -> Iterator[tuple[str, list[str]]]:
    return _scores("town", predictor, (town_flight(seed, _FRAMES) for seed in range(_TOWNS)))


def true_town(predictor: Predictor) -> Iterator[tuple[str, list[str]]]:
    """With the true masks in place of the network's, so that every error is one of carrying."""
    truths: dict[bytes, np.ndarray] = {}

    def noted(seed: int) -> Iterator[Labelled]:
        truths.clear()
        for image, labels in town_flight(seed, _FRAMES):
            truths[image.tobytes()] = labels
            yield image, labels

    def true_masks(patch: Patch, source: Source) -> Patch:
        labels = torch.from_numpy(truths[source.pixels().tobytes()])
        masks = F.one_hot(labels.long(), len(_CLASSES)).permute(2, 0, 1).float()
        return Patch.whole(F.adaptive_avg_pool2d(masks, _CELLS))

    oracle = copy.copy(predictor)
    oracle.steps = [true_masks]
    oracle.engine = lambda tiles: torch.ones(len(tiles), len(_CLASSES), *_CELLS)
    return _scores("town, true masks", oracle, map(noted, range(_TOWNS)))


def moves(predictor: Predictor) -> Iterator[tuple[str, list[str]]]:
    frames = get_dataset("uavid_small_dev").frames(labelled=True)
    chosen = frames[:: len(frames) // _STILLS][:_STILLS]
    stills: Iterable[Any] = (
        (read_image(frame.image), frame.read_labels(_CLASSES)) for frame in chosen
    )
    clips = (camera_move(still, seed, _FRAMES) for seed, still in enumerate(stills))
    return _scores("camera moves", predictor, clips)


def _scores(
    title: str, predictor: Predictor, clips: Iterable[Iterable[Labelled]]
) -> Iterator[tuple[str, list[str]]]:
    count = len(_CLASSES.names)
    confusions = np.zeros((len(WAYS), count * count))
    for clip in clips:
        images, labels = zip(*clip, strict=True)
        for confusion, way in zip(confusions, WAYS.values(), strict=True):
            for truth, ids in zip(labels, way(predictor, images, RATE), strict=True):
                pairs = (count * truth.astype(int) + ids)[truth != IGNORE]
                confusion += np.bincount(pairs, minlength=count * count)
    tables = confusions.reshape(-1, count, count)
    hits = tables.diagonal(0, 1, 2)
    ious = 100 * hits / (tables.sum(1) + tables.sum(2) - hits)
    rows = {"mIoU": ious[:, :_SHARED].mean(1)}
    rows |= {f"{name} IoU": ious[:, _CLASSES.index_of(name)] for name in ("car", "person")}
    return ((f"{title}: {name}", [f"{one:.1f}" for one in own]) for name, own in rows.items())


MEASURES = {measure.__name__: measure for measure in (real_clips, town, true_town, moves)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steadiness", description=__doc__)
    parser.add_argument("model", nargs="?", default="street_to_uavid/fast", help="as for `predict`")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    options = parser.parse_args(arguments)
    reuse_freed_memory()
    predictor = Predictor(options.model)
    print(f"| | {' | '.join(WAYS)} |\n|---{'|---' * len(WAYS)}|")
    for name in options.only:
        for title, cells in MEASURES[name](predictor):
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from error
