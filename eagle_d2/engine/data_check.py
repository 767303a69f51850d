"""The check of a run's data, made before anything slow starts."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from detectron2.config import CfgNode

from eagle_d2.classes import SIX_CLASSES, ClassSet, find_name, name_key
from eagle_d2.data import get_dataset, require_sound, scored_classes, trained_classes
from eagle_d2.data.check import label_formats
from eagle_d2.errors import InputError

logger = logging.getLogger(__name__)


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

    for key, names, classes in (
        ("TRAIN", source, trained_classes(cfg)),
        ("TEST", datasets.TEST, scored_classes(cfg)),
    ):
        pixels: Counter[str] = Counter()
        for name in dict.fromkeys(names):
            pixels.update(require_sound(name, labelled[name], classes))
        if names:
            check_classes(cfg, key, pixels)
    for name, listing in unlabelled.items():
        require_sound(name, listing, ClassSet())


def check_classes(cfg: CfgNode, key: str, pixels: Mapping[str, int]) -> None:
    """Each class needs labelled `pixels` in DATASETS.TRAIN, and some class in DATASETS.TEST.

    A scored site may well lack a class, and so may a public data set, as CamVid lacks terrain.
    """
    classes = trained_classes(cfg) if key == "TRAIN" else scored_classes(cfg)
    keys = [*map(name_key, classes.names)]
    if len(set(keys)) < len(keys):
        raise InputError(f"Two classes differ only in case: {', '.join(classes.names)}.")
    missing = [name for name in classes.labelled if not pixels.get(name)]
    if not missing:
        return
    categories = _categories(cfg.DATASETS[key])
    unlearnable = missing if key == "TRAIN" else []
    if not {entry["NAME"] for entry in cfg.DATASETS.CUSTOM} & set(cfg.DATASETS[key]):
        public = [*SIX_CLASSES, *categories]
        unlearnable = [name for name in unlearnable if find_name(name, public) is None]
    if wrong := missing if missing == classes.labelled else unlearnable:
        raise InputError(
            f"No pixel of DATASETS.{key} belongs to {', '.join(wrong)}. Correct the name or its "
            f"value, or take it out of DATASETS.CLASSES. The labels name: {', '.join(categories)}."
        )
    logger.warning("No pixel of DATASETS.%s is labelled: %s", key, ", ".join(missing))


def _categories(names: Sequence[str]) -> list[str]:
    frames = [frame for name in names for frame in get_dataset(name).frames(labelled=True)]
    tables = (label_format.categories for label_format in label_formats(frames))
    return list(dict.fromkeys(category for table in tables for category in table.values()))
