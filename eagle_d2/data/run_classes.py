"""The classes that a config names."""

from detectron2.config import CfgNode

from eagle_d2.classes import ClassSet


def scored_classes(cfg: CfgNode) -> ClassSet:
    return ClassSet(tuple(cfg.DATASETS.CLASSES), cfg.DATASETS.ADD_OTHER)


def trained_classes(cfg: CfgNode) -> ClassSet:
    return scored_classes(cfg).withholding(cfg.DATASETS.UNSEEN, cfg.DATASETS.UNSEEN_NAMES_KNOWN)
