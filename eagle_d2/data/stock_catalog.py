"""Keeping what Detectron2's catalogs say of our data sets in step with a config."""

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog

from eagle_d2.classes import same_names

from .catalog import Reading, own_names, read_as
from .custom import register_custom_datasets
from .mixture import scored_view, source_use, target_use
from .run_classes import scored_classes, trained_classes


def register_config(cfg: CfgNode) -> None:
    """Register its own folders, and give the labels of all our sets in its classes.

    Detectron2's tools ask for a data set by its name alone, so they get the latest config's.
    """
    register_custom_datasets(cfg)
    datasets, scored, trained = cfg.DATASETS, scored_classes(cfg), trained_classes(cfg)
    for name in own_names():
        if name in datasets.TRAIN:
            reading = Reading(trained, source_use(cfg, name).view, datasets.IGNORE_MIXED_LABELS)
        elif name in datasets.TARGET and name not in datasets.TEST:
            reading = Reading(scored, target_use(cfg, name).view)
        else:
            reading = Reading(scored, scored_view(cfg, name))
        read_as(name, reading)


def numbered_otherwise(cfg: CfgNode) -> list[str]:
    """The training sets of other projects whose label values are not the run's class indices."""
    names, own = trained_classes(cfg).names, own_names()
    listed = {
        name: tuple(MetadataCatalog.get(name).get("stuff_classes", ()))
        for name in cfg.DATASETS.TRAIN
        if name not in own
    }
    return [
        name for name, classes in listed.items() if not same_names(classes, names[: len(classes)])
    ]
