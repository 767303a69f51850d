"""Checks of a run's data and of a resume, made before anything slow starts."""

import yaml
from detectron2.config import CfgNode
from torch import nn

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.runtime.settings import flatten

from .data_check import check_data as check_data

# These do not change what is trained, so they may differ when a run is resumed.
_FREE_ON_RESUME = (
    "OUTPUT_DIR",
    "CUDNN_BENCHMARK",
    "MODEL.DEVICE",
    "MODEL.WEIGHTS",
    "DATALOADER.NUM_WORKERS",
    "DATALOADER.CACHED_FRAMES",
    "DATASETS.TEST",
    "INPUT.MIN_SIZE_TEST",
    "INPUT.MAX_SIZE_TEST",
    "SOLVER.CHECKPOINT_PERIOD",
    "SOLVER.MICRO_BATCH",
    "TEST.",
)


def check_resumable(
    cfg: CfgNode, stored_config: str, stored_frames: list[int], frames: list[int]
) -> None:
    """The frames are counts, of the source and of any target."""
    before, now = flatten(yaml.safe_load(stored_config)), flatten(cfg)
    changes = [
        f"{key} was {before[key]!r} and is now {now[key]!r}"
        for key in sorted(before.keys() & now.keys())
        if before[key] != now[key] and not key.startswith(_FREE_ON_RESUME)
    ]
    for key, earlier, count in zip(("TRAIN", "TARGET"), stored_frames, frames, strict=False):
        if earlier != count:
            changes.append(f"DATASETS.{key} had {earlier} frames and now has {count}")
    if changes:
        raise InputError(
            f"The run in {cfg.OUTPUT_DIR} had other settings:{bullet_list(changes)}\n"
            "To go on from its weights with new ones, set MODEL.WEIGHTS and a new OUTPUT_DIR."
        )


def check_micro_batch(cfg: CfgNode, model: nn.Module) -> None:
    """A batch norm that follows its batch would see only a part of it, and see that twice."""
    live = [
        name
        for name, module in model.train().named_modules()
        if isinstance(module, nn.BatchNorm2d) and module.training
    ]
    if cfg.SOLVER.MICRO_BATCH and live:
        raise InputError(
            "SOLVER.MICRO_BATCH would change what this network learns, as its batch norm "
            f"{live[0]} follows the batch. Set it to 0, and lower SOLVER.IMS_PER_BATCH if need be."
        )
