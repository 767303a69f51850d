"""Settings that do not go together."""

from collections.abc import Iterator

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog
from detectron2.modeling import META_ARCH_REGISTRY

from eagle_d2.classes import ClassSet, name_key
from eagle_d2.data import scored_classes
from eagle_d2.networks import EAGLE, FreeSeg


def find_conflicts(cfg: CfgNode) -> Iterator[str]:
    """Among settings that are each sound."""
    classes, head = scored_classes(cfg), cfg.MODEL.MASK_FORMER
    network = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)
    yield from _vocabulary_conflicts(cfg, classes, network.is_open(cfg))
    if cfg.MODEL.SEM_SEG_HEAD.NUM_CLASSES not in (-1, len(classes)):
        yield (
            f"MODEL.SEM_SEG_HEAD.NUM_CLASSES is {cfg.MODEL.SEM_SEG_HEAD.NUM_CLASSES}, but there "
            f"are {len(classes)} classes: {', '.join(classes.names)}. It need not be set"
        )
    if issubclass(network, EAGLE) and len(classes) > head.NUM_QUERIES:
        yield f"MODEL.MASK_FORMER.NUM_QUERIES must be at least the class count, {len(classes)}"
    if head.HIDDEN_DIM % head.NUM_HEADS or cfg.MODEL.PROMPTS.INTERACTION_DIM % head.NUM_HEADS:
        yield "MODEL.MASK_FORMER.NUM_HEADS must divide HIDDEN_DIM and PROMPTS.INTERACTION_DIM"
    if cfg.MODEL.TIMM.CACHE_FEATURES and not (cfg.MODEL.TIMM.FROZEN and cfg.DATALOADER.CROP_POOL):
        yield "MODEL.TIMM.CACHE_FEATURES needs MODEL.TIMM.FROZEN and a DATALOADER.CROP_POOL"
    if cfg.TEST.CACHE_FEATURES and network.learns and not cfg.MODEL.TIMM.FROZEN:
        yield "TEST.CACHE_FEATURES needs MODEL.TIMM.FROZEN"
    if cfg.ADAPTATION.METHODS and not cfg.DATASETS.TARGET:
        yield "ADAPTATION.METHODS needs unlabelled frames, but DATASETS.TARGET is empty"
    if issubclass(network, FreeSeg) and cfg.MODEL.FREESEG.PROMPT_STAGE and not cfg.DATASETS.TRAIN:
        yield "MODEL.FREESEG.PROMPT_STAGE needs labelled frames, but DATASETS.TRAIN is empty"
    if not network.learns and (cfg.DATASETS.TRAIN or cfg.ADAPTATION.METHODS):
        yield f"{network.__name__} does not learn: empty DATASETS.TRAIN and ADAPTATION.METHODS"


def find_stray_options(cfg: CfgNode) -> Iterator[str]:
    """Those of a known set may lie idle, as when a config replaces the sets of its base."""
    datasets = cfg.DATASETS
    known = {*DatasetCatalog, *datasets.TRAIN, *datasets.TARGET}
    for key in ("TRAIN_OPTIONS", "TARGET_OPTIONS"):
        for name in (entry["NAME"] for entry in datasets[key] if entry["NAME"] not in known):
            yield f"DATASETS.{key} names {name!r}, which is no data set"


def _vocabulary_conflicts(cfg: CfgNode, classes: ClassSet, is_open: bool) -> Iterator[str]:
    unseen, words = cfg.DATASETS.UNSEEN, cfg.TEST.CLASS_WORDS
    if not set(map(name_key, unseen)) < set(map(name_key, classes.scored)):
        yield "DATASETS.UNSEEN must be some, but not all, of DATASETS.CLASSES"
    if words and len(words) != len(classes):
        yield f"TEST.CLASS_WORDS needs one entry for each of: {', '.join(classes.names)}"
    if not is_open and (words or (unseen and not cfg.DATASETS.UNSEEN_NAMES_KNOWN)):
        yield "TEST.CLASS_WORDS and DATASETS.UNSEEN need a network with an open vocabulary"
