"""Whether a checkpoint's run is the one that is asked to go on."""

import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from detectron2.config import CfgNode
from torch import Tensor

from eagle_d2.config.defaults import STOCK_BACKBONE_KEYS
from eagle_d2.config.validation import has_own_backbone
from eagle_d2.data import CropStream, Frame
from eagle_d2.data.check import frames_key
from eagle_d2.data.mixture import default_view, joined_with_options
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.runtime.settings import IMPLIED, flatten
from eagle_d2.storage import cached_tensors, digest

_SCORING = ("DATASETS.TEST", "INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST", "TEST.")
# These do not change what is trained, so they may differ when a run is resumed.
_FREE_ON_RESUME = (
    "OUTPUT_DIR",
    "CUDNN_BENCHMARK",
    "MODEL.DEVICE",
    "MODEL.WEIGHTS",
    "MODEL.BACKBONE.WEIGHTS",
    "DATALOADER.NUM_WORKERS",
    "DATALOADER.CACHED_FRAMES",
    "SOLVER.CHECKPOINT_PERIOD",
    "SOLVER.MICRO_BATCH",
    *_SCORING,
)


def describe_data(streams: Sequence[CropStream]) -> dict[str, list[Any]]:
    """Of the source and of any target, in terms that a move or a copy of the files keeps."""
    return {
        "frames": [len(stream.frames) for stream in streams],
        "contents": [_contents(list(dict.fromkeys(stream.frames))) for stream in streams],
    }


def check_resumable(cfg: CfgNode, checkpoint: Mapping[str, Any], data: Mapping[str, Any]) -> None:
    """`data` is as `describe_data` gives it."""
    if "training" not in checkpoint:
        raise InputError(
            f"The run in {cfg.OUTPUT_DIR} is one of Detectron2's own trainer, which must resume it."
        )
    # A run that stored no options took every labelled set to show the source view.
    view = cfg.DATASETS.SOURCE_VIEW
    others = [name for name in cfg.DATASETS.TRAIN if default_view(cfg, name) != view]
    implied = {"DATASETS.TRAIN_OPTIONS": [{"NAME": name, "VIEW": view} for name in others]}
    before = _comparable({**IMPLIED, **implied, **flatten(yaml.safe_load(checkpoint["config"]))})
    now, stored = _comparable(flatten(cfg)), {**data, **checkpoint["training"]}
    free = (*_FREE_ON_RESUME, *(STOCK_BACKBONE_KEYS if has_own_backbone(cfg) else ()))
    changes = [
        f"{key} was {before[key]!r} and is now {now[key]!r}"
        for key in sorted(before.keys() & now.keys())
        if before[key] != now[key] and not key.startswith(free)
    ]
    counts = zip(stored["frames"], data["frames"], strict=False)
    contents = zip(stored["contents"], data["contents"], strict=False)
    for key, (had, has), (held, holds) in zip(("TRAIN", "TARGET"), counts, contents, strict=False):
        if had != has:
            changes.append(f"DATASETS.{key} had {had} frames and now has {has}")
        elif held != holds:
            changes.append(f"the labels or images of DATASETS.{key} have changed")
    if changes:
        raise InputError(
            f"The run in {cfg.OUTPUT_DIR} had other settings:{bullet_list(changes)}\n"
            "To go on from its weights with new ones, set MODEL.WEIGHTS and a new OUTPUT_DIR."
        )


def scoring_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    neutral = ("TEST.EVAL_PERIOD", "TEST.SAVE_PREDICTIONS", "TEST.CACHE_FEATURES")
    return {key: settings[key] for key in settings.keys() - neutral if key.startswith(_SCORING)}


def _comparable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without the places of own folders: `describe_data` tells whether they hold the same."""
    folders = [
        {key: value for key, value in entry.items() if key not in ("IMAGES", "LABELS")}
        for entry in settings["DATASETS.CUSTOM"]
    ]
    return joined_with_options(settings) | {"DATASETS.CUSTOM": folders}


def _contents(frames: list[Frame]) -> str:
    """Labels count by their bytes and their meaning. Images, which are large, by their lengths."""

    def read() -> dict[str, Tensor]:
        labels = {frame.label for frame in frames if frame.label}  # frames may share a file
        sums = {label: zlib.crc32(Path(label).read_bytes()) for label in labels}
        rows = [(os.path.getsize(frame.image), sums.get(frame.label or "", 0)) for frame in frames]
        return {"rows": torch.tensor(rows, dtype=torch.int64)}

    rows = cached_tensors("contents", frames_key(frames), read)["rows"]
    formats = dict.fromkeys(frame.label_format for frame in frames)
    meanings = [[*sorted(own.categories.items()), *own.checksums()] for own in formats if own]
    return digest((rows.tolist(), meanings))
