"""Settings that would fail later, or would silently do nothing."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY

from eagle_d2.data import ClassSet
from eagle_d2.modeling import Segmenter

from .defaults import DETECTRON2_KEYS

Rule = tuple[str, Callable[[Any], bool]]


def _one_of(*choices: str) -> Rule:
    return " or ".join(choices), lambda value: value in choices


def _sizes(*lengths: int) -> Rule:
    return (
        f"a list of {' or '.join(map(str, lengths))} positive integers",
        lambda value: len(value) in lengths and all(type(n) is int and n > 0 for n in value),
    )


def _is_template(text: Any) -> bool:
    return isinstance(text, str) and "{}" in text and text.count("{") == text.count("}") == 1


def _is_network(name: str) -> bool:
    return name in META_ARCH_REGISTRY and issubclass(META_ARCH_REGISTRY.get(name), Segmenter)


def _is_device(name: str) -> bool:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return name in ("cpu", *gpus) or (name == "cuda" and bool(gpus))


_POSITIVE: Rule = ("positive", lambda value: value > 0)
_SHARE: Rule = ("from 0 to 1", lambda value: 0 <= value <= 1)
_BELOW_ONE: Rule = ("from 0 to below 1", lambda value: 0 <= value < 1)
_NAMES: Rule = ("a list of names", lambda value: all(isinstance(name, str) for name in value))

# Any other number must be finite and not negative.
_RULES: dict[str, Rule] = {
    "SEED": ("from 0 to 2^32 - 1", lambda value: 0 <= value < 2**32),
    "MODEL.DEVICE": ("cpu, or a GPU that this machine has", _is_device),
    "MODEL.META_ARCHITECTURE": ("a registered Segmenter, such as EAGLE", _is_network),
    "MODEL.BACKBONE.NAME": ("a registered backbone", lambda name: name in BACKBONE_REGISTRY),
    "MODEL.SEM_SEG_HEAD.NUM_CLASSES": ("-1 or a count", lambda value: value >= -1),
    "MODEL.TIMM.STAGES": (
        "a rising list of integers",
        lambda value: {*map(type, value)} == {int} and value == sorted(set(value)),
    ),
    "MODEL.DETAIL_NET.HIDDEN_DIM": _POSITIVE,
    "MODEL.DETAIL_NET.DROPOUT": _BELOW_ONE,
    "INPUT.PASTE.ONTO": _NAMES,
    "INPUT.PASTE.HEIGHTS": _sizes(2),
    "INPUT.ROTATION_SHARE": _SHARE,
    "MODEL.TIMM.PYRAMID_CHANNELS": _POSITIVE,
    "MODEL.MASK_FORMER.HIDDEN_DIM": ("a multiple of 32", lambda value: value > 0 == value % 32),
    "MODEL.MASK_FORMER.NUM_HEADS": _POSITIVE,
    "MODEL.MASK_FORMER.NUM_POINTS": _POSITIVE,
    "MODEL.MASK_FORMER.UNCERTAIN_POINT_SHARE": _SHARE,
    "MODEL.PROMPTS.INTERACTION_DIM": _POSITIVE,
    "MODEL.PROMPTS.VIEW_TEMPLATE": ("text with one {}", _is_template),
    "MODEL.PROMPTS.TEMPLATES": (
        "a list of texts with one {}",
        lambda value: bool(value) and all(map(_is_template, value)),
    ),
    "DATASETS.TRAIN": _NAMES,
    "DATASETS.TARGET": _NAMES,
    "DATASETS.TEST": _NAMES,
    "INPUT.FORMAT": _one_of("RGB"),
    "INPUT.RANDOM_FLIP": _one_of("horizontal", "none"),
    "INPUT.CROP.SIZE": _sizes(2),
    "INPUT.MIN_SIZE_TRAIN": _sizes(1, 2),
    "INPUT.MIN_SIZE_TARGET": _sizes(1, 2),
    "INPUT.MAX_SIZE_TEST": _POSITIVE,
    "ADAPTATION.METHODS": _NAMES,
    "ADAPTATION.CROSS_VIEW.METRIC": _one_of("geodesic", "euclidean"),
    "ADAPTATION.CROSS_VIEW.SUBSPACE_DIM": _POSITIVE,
    "ADAPTATION.CROSS_VIEW.VECTOR_SIZE": _sizes(0, 2),
    "ADAPTATION.CROSS_VIEW.START": _BELOW_ONE,
    "ADAPTATION.SELF_TRAINING.START": _BELOW_ONE,
    "ADAPTATION.SELF_TRAINING.MOMENTUM": _SHARE,
    "ADAPTATION.SELF_TRAINING.THRESHOLD": _BELOW_ONE,
    "ADAPTATION.SELF_TRAINING.UNSMOOTHED_CLASSES": _NAMES,
    "SOLVER.IMS_PER_BATCH": _POSITIVE,
    "SOLVER.MAX_ITER": _POSITIVE,
    "SOLVER.CHECKPOINT_PERIOD": _POSITIVE,
    "TEST.TILE_OVERLAP": ("from 0 to 0.9", lambda value: 0 <= value <= 0.9),
}
_NUMBER: Rule = (
    "finite and not negative",
    lambda value: type(value) not in (int, float) or 0 <= value < math.inf,
)


def flatten(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by dotted key. Tuples become lists, so that a config equals its dumped copy."""
    flat: dict[str, Any] = {}
    for name, value in node.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = json.loads(json.dumps(value, default=str))
    return flat


def unused_settings() -> dict[str, Any]:
    """Detectron2's defaults for those of its keys that the project does not read."""
    return {key: value for key, value in flatten(get_cfg()).items() if key not in DETECTRON2_KEYS}


def find_problems(cfg: CfgNode) -> Iterator[str]:
    unused = unused_settings()
    for key, value in flatten(cfg).items():
        wanted, holds = _RULES.get(key, _NUMBER)
        if key in unused:
            if value != unused[key]:
                yield f"{key} is a Detectron2 key that has no effect here"
        elif value is None:
            yield f"{key} has no value"
        elif not holds(value):
            yield f"{key} must be {wanted}, but is {value!r}"


def find_conflicts(cfg: CfgNode) -> Iterator[str]:
    """Among settings that are each sound."""
    classes, head = ClassSet.from_config(cfg), cfg.MODEL.MASK_FORMER
    if cfg.MODEL.SEM_SEG_HEAD.NUM_CLASSES not in (-1, len(classes)):
        yield (
            f"MODEL.SEM_SEG_HEAD.NUM_CLASSES is {cfg.MODEL.SEM_SEG_HEAD.NUM_CLASSES}, but there "
            f"are {len(classes)} classes: {', '.join(classes.names)}. It need not be set"
        )
    if cfg.MODEL.META_ARCHITECTURE == "EAGLE" and len(classes) > head.NUM_QUERIES:
        yield f"MODEL.MASK_FORMER.NUM_QUERIES must be at least the class count, {len(classes)}"
    if head.HIDDEN_DIM % head.NUM_HEADS or cfg.MODEL.PROMPTS.INTERACTION_DIM % head.NUM_HEADS:
        yield "MODEL.MASK_FORMER.NUM_HEADS must divide HIDDEN_DIM and PROMPTS.INTERACTION_DIM"
    if cfg.MODEL.TIMM.CACHE_FEATURES and not (cfg.MODEL.TIMM.FROZEN and cfg.DATALOADER.CROP_POOL):
        yield "MODEL.TIMM.CACHE_FEATURES needs MODEL.TIMM.FROZEN and a DATALOADER.CROP_POOL"
    if cfg.TEST.CACHE_FEATURES and not cfg.MODEL.TIMM.FROZEN:
        yield "TEST.CACHE_FEATURES needs MODEL.TIMM.FROZEN"
    if cfg.ADAPTATION.METHODS and not cfg.DATASETS.TARGET:
        yield "ADAPTATION.METHODS needs unlabelled frames, but DATASETS.TARGET is empty"
