"""Adapting a trained model to a user's unlabelled footage, with no config to write."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.modeling import META_ARCH_REGISTRY
from PIL import Image
from tqdm import tqdm

from eagle_d2.data import get_dataset
from eagle_d2.data.augmentation import resize
from eagle_d2.errors import InputError
from eagle_d2.media import read_image
from eagle_d2.media.footage import Shot, find_footage
from eagle_d2.media.video import Video
from eagle_d2.model_zoo import config_of
from eagle_d2.model_zoo.release import release
from eagle_d2.runtime import Weights, read_weights
from eagle_d2.spacing import evenly_spaced

from .run import run

MOST_FRAMES = 300
_FOOTAGE = "own_footage"


def adapt(
    model: str,
    targets: Sequence[Path],
    destination: Path,
    scratch: Path,
    settings: Mapping[str, Any],
) -> None:
    """Train in the folder `scratch`, and release the result as `destination`."""
    weights = read_weights(model)
    recipe = _recipe(weights) | {
        "MODEL.WEIGHTS": str(weights.path),
        "DATASETS.CUSTOM": [{"NAME": _FOOTAGE, "IMAGES": str(scratch.absolute() / "frames")}],
        "DATASETS.TARGET": (_FOOTAGE,),
        "DATASETS.TEST": (),
        "OUTPUT_DIR": str(scratch / "run"),
    }
    cfg = config_of(weights, recipe | dict(settings))
    _save_frames(find_footage(targets).shots, scratch / "frames", max(cfg.INPUT.MIN_SIZE_TARGET))
    run(cfg)
    release(scratch / "run", destination, overwrite=True)


def _recipe(weights: Weights) -> dict[str, Any]:
    """A student goes on learning from its teacher. Any other model teaches itself."""
    trained = config_of(weights)
    if not META_ARCH_REGISTRY.get(trained.MODEL.META_ARCHITECTURE).learns:
        raise InputError(f"{weights.name} has no trained part, so it cannot be adapted.")
    source = trained.DATASETS.TRAIN if _on_disk(trained.DATASETS.TRAIN) else ()
    recipe = {
        "DATASETS.TRAIN": source,
        "SOLVER.MAX_ITER": 300,
        "SOLVER.WARMUP_ITERS": 20,
        "SOLVER.BASE_LR": trained.SOLVER.BASE_LR / 4,
        "MODEL.FREESEG.PROMPT_STAGE": 0.0,  # its prompts have been learned
    }
    if not trained.MODEL.TIMM.FROZEN:
        recipe["MODEL.TIMM.WEIGHTS"] = "random"  # they are replaced, so nothing is downloaded
    if "Distillation" in trained.ADAPTATION.METHODS:
        # It has no frozen part to keep what it knows, so it takes smaller steps.
        rate = trained.SOLVER.BASE_LR / 20
        return recipe | {"ADAPTATION.DISTILLATION.FRAMES": 40, "SOLVER.BASE_LR": rate}
    return recipe | {
        "ADAPTATION.METHODS": ("SelfTraining",),
        "ADAPTATION.SELF_TRAINING.START": 0.0,
        "DATALOADER.CROP_POOL": min(trained.DATALOADER.CROP_POOL, 600),
        # With no labels to hold it, a teacher that follows the student drifts with it.
        "ADAPTATION.SELF_TRAINING.MOMENTUM": trained.ADAPTATION.SELF_TRAINING.MOMENTUM
        if source
        else 1.0,
    }


def _on_disk(datasets: Sequence[str]) -> bool:
    try:
        return all(get_dataset(name).frames(labelled=True) for name in set(datasets))
    except InputError:
        return False


def _save_frames(shots: Sequence[Shot], folder: Path, short_edge: int) -> None:
    """At most MOST_FRAMES, shared equally by the files, and no larger than training needs."""
    folder.mkdir()
    shots = evenly_spaced(shots, MOST_FRAMES)
    videos = sum(shot.is_video for shot in shots)
    per_video = (MOST_FRAMES - len(shots)) // max(videos, 1) + 1
    frames = (frame for shot in shots for frame in _frames(shot, per_video))
    for index, frame in enumerate(tqdm(frames, "Reading frames", leave=False, disable=None)):
        scale = min(short_edge / min(frame.shape[:2]), 1)
        size = (round(frame.shape[1] * scale), round(frame.shape[0] * scale))
        Image.fromarray(resize(frame, size)).save(folder / f"{index:04d}.bmp")


def _frames(shot: Shot, count: int) -> Iterator[np.ndarray]:
    if shot.is_video:
        yield from Video(shot.path).sample(count)
    else:
        yield read_image(shot.path)
