"""Checks of a run's data and of a resume, made before anything slow starts."""

import itertools
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from detectron2.config import CfgNode
from torch import nn

from eagle_d2.classes import ClassSet
from eagle_d2.data import get_dataset, require_sound, scored_classes, trained_classes
from eagle_d2.data.dataset import Listing
from eagle_d2.data.mixture import options_of
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.networks.batch_norm import live_batch_norms
from eagle_d2.runtime.settings import IMPLIED, flatten

logger = logging.getLogger(__name__)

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
    before = _with_weights({**IMPLIED, **flatten(yaml.safe_load(stored_config))})
    now = _with_weights(flatten(cfg))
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


def _with_weights(settings: dict[str, Any]) -> dict[str, Any]:
    """Each list of sets joined with its options, where a repeated name counts as a weight."""
    for key in ("DATASETS.TRAIN", "DATASETS.TARGET"):
        entries, sets = settings.pop(f"{key}_OPTIONS"), []
        for name, repeats in itertools.groupby(settings[key]):
            options = {"NAME": name, "WEIGHT": 1, **options_of(entries, name)}
            sets.append(options | {"WEIGHT": options["WEIGHT"] * len(list(repeats))})
        settings[key] = sets
    return settings


def check_micro_batch(cfg: CfgNode, model: nn.Module) -> None:
    """A batch norm that follows its batch would see only a part of it, and see that twice."""
    live = list(live_batch_norms(model.train()))
    if cfg.SOLVER.MICRO_BATCH and live:
        raise InputError(
            "SOLVER.MICRO_BATCH would change what this network learns, as its batch norm "
            f"{live[0]} follows the batch. Set it to 0, and lower SOLVER.IMS_PER_BATCH if need be."
        )


def check_data(cfg: CfgNode, training: bool) -> None:
    datasets = cfg.DATASETS
    if not training and not datasets.TEST:
        raise InputError("DATASETS.TEST is empty.")
    source = datasets.TRAIN if training else ()
    target = datasets.TARGET if training and cfg.ADAPTATION.METHODS else ()
    # Listing takes a moment and decoding minutes, so a missing folder is reported first.
    labelled = {
        name: get_dataset(name).checked_listing(True)
        for name in dict.fromkeys((*source, *datasets.TEST))
    }
    unlabelled = {name: get_dataset(name).checked_listing(False) for name in target}

    _check_labelled(source, labelled, trained_classes(cfg), "DATASETS.TRAIN")
    _check_labelled(datasets.TEST, labelled, scored_classes(cfg), "DATASETS.TEST")
    for name, listing in unlabelled.items():
        require_sound(name, listing, ClassSet())


def _check_labelled(
    names: Sequence[str], listings: Mapping[str, Listing], classes: ClassSet, key: str
) -> None:
    if not names:
        return
    pixels: Counter[str] = Counter()
    for name in dict.fromkeys(names):
        pixels.update(require_sound(name, listings[name], classes))
    wanted = [name for name in classes.scored if name not in classes.withheld]
    missing = [name for name in wanted if not pixels[name]]
    if missing == wanted:
        raise InputError(
            f"No pixel of {key} belongs to any of DATASETS.CLASSES ({', '.join(wanted)})."
        )
    if missing:
        logger.warning("No pixel of %s is labelled: %s", key, ", ".join(missing))
