"""Checks of a run's data and of its micro-batches, made before anything slow starts."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from detectron2.config import CfgNode
from torch import nn

from eagle_d2.classes import ClassSet
from eagle_d2.data import get_dataset, require_sound, scored_classes, trained_classes
from eagle_d2.data.dataset import Listing
from eagle_d2.errors import InputError
from eagle_d2.networks.batch_norm import live_batch_norms

logger = logging.getLogger(__name__)


def check_micro_batch(cfg: CfgNode, model: nn.Module) -> None:
    """A batch norm that follows its batch would see only a part of it, and see that twice."""
    live = live_batch_norms(model.train())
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
