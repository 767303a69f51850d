"""Checks of a run's data, made before anything slow starts."""

import logging
from collections import Counter
from collections.abc import Sequence

from detectron2.config import CfgNode

from eagle_d2.data import ClassSet, get_dataset, require_sound
from eagle_d2.errors import InputError

logger = logging.getLogger(__name__)


def check_data(cfg: CfgNode, training: bool) -> None:
    datasets = cfg.DATASETS
    if not training and not datasets.TEST:
        raise InputError("DATASETS.TEST is empty.")
    source = datasets.TRAIN if training else ()
    target = datasets.TARGET if training and cfg.ADAPTATION.METHODS else ()
    # Listing takes a moment and decoding minutes, so a missing folder is reported first.
    for name in dict.fromkeys((*source, *datasets.TEST, *target)):
        get_dataset(name).frames(labelled=name in (*source, *datasets.TEST))

    classes = ClassSet.from_config(cfg)
    _check_labelled(source, classes, "DATASETS.TRAIN")
    _check_labelled(datasets.TEST, classes, "DATASETS.TEST")
    for name in target:
        require_sound(name, classes, labelled=False)


def _check_labelled(names: Sequence[str], classes: ClassSet, key: str) -> None:
    if not names:
        return
    pixels: Counter[str] = Counter()
    for name in dict.fromkeys(names):
        pixels.update(require_sound(name, classes, labelled=True))
    missing = [name for name in classes.scored if not pixels[name]]
    if len(missing) == len(classes.scored):
        raise InputError(
            f"No pixel of {key} belongs to any of DATASETS.CLASSES ({', '.join(classes.scored)})."
        )
    if missing:
        logger.warning("No pixel of %s is labelled: %s", key, ", ".join(missing))
