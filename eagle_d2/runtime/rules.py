"""The values that each setting may take."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from eagle_d2.networks.backbones.mit import DEPTHS

Rule = tuple[str, Callable[[Any], bool]]


def _one_of(*choices: str) -> Rule:
    return " or ".join(choices), lambda value: value in choices


def _sizes(*lengths: int) -> Rule:
    return (
        f"a list of {' or '.join(map(str, lengths))} positive integers",
        lambda value: len(value) in lengths and all(type(n) is int and n > 0 for n in value),
    )


def _rising_shares(*lengths: int) -> Rule:
    return (
        f"a rising list of {' or '.join(map(str, lengths))} shares below 1",
        lambda value: (
            len(value) in lengths
            and all(type(share) in (int, float) and 0 <= share < 1 for share in value)
            and value == sorted(value)
        ),
    )


def _three_numbers(above: float) -> Rule:
    return (
        f"a list of 3 numbers above {above}",
        lambda value: (
            len(value) == 3 and all(type(n) in (int, float) and above < n < math.inf for n in value)
        ),
    )


def _is_template(text: Any) -> bool:
    return isinstance(text, str) and "{}" in text and text.count("{") == text.count("}") == 1


def _is_device(name: str) -> bool:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "mps":
        return torch.backends.mps.is_available()
    return name in ("cpu", *gpus) or (name == "cuda" and bool(gpus))


def _are_set_options(entries: list[Any]) -> bool:
    checks = {
        "NAME": lambda name: isinstance(name, str),
        "WEIGHT": lambda weight: type(weight) in (int, float) and 0.001 <= weight <= 1000,
        "MIN_SIZE": lambda sizes: isinstance(sizes, list) and _sizes(1, 2)[1](sizes),
        "VIEW": lambda view: isinstance(view, str) and bool(view.strip()),
    }
    return all(
        isinstance(entry, dict)
        and "NAME" in entry
        and all(key in checks and checks[key](value) for key, value in entry.items())
        for entry in entries
    ) and len({entry["NAME"] for entry in entries}) == len(entries)


_SET_OPTIONS: Rule = (
    "a list of entries, each with a NAME of its own and any of WEIGHT (from 0.001 to 1000), "
    "MIN_SIZE (a list of 1 or 2 positive integers) and VIEW (words)",
    _are_set_options,
)
_POSITIVE: Rule = ("positive", lambda value: value > 0)
_SHARE: Rule = ("from 0 to 1", lambda value: 0 <= value <= 1)
_BELOW_ONE: Rule = ("from 0 to below 1", lambda value: 0 <= value < 1)
_NAMES: Rule = ("a list of names", lambda value: all(isinstance(name, str) for name in value))
_STAGES: Rule = (
    "a list of some of res2, res3, res4 and res5",
    lambda value: all(name in ("res2", "res3", "res4", "res5") for name in value),
)

# By key, or by its last part. Any other number must be finite and not negative.
_RULES: dict[str, Rule] = {
    "START": _BELOW_ONE,
    "THRESHOLD": _BELOW_ONE,
    "MOMENTUM": _SHARE,
    "HIDDEN_DIM": _POSITIVE,
    "CHANNELS": _POSITIVE,
    "DILATIONS": _sizes(1, 2, 3, 4),
    "SEED": ("from 0 to 2^32 - 1", lambda value: 0 <= value < 2**32),
    "MODEL.DEVICE": ("cpu, or a GPU that this machine has", _is_device),
    "MODEL.SEM_SEG_HEAD.NUM_CLASSES": ("-1 or a count", lambda value: value >= -1),
    "MODEL.TIMM.STAGES": (
        "a rising list of integers",
        lambda value: {*map(type, value)} == {int} and value == sorted(set(value)),
    ),
    "MODEL.PIXEL_MEAN": _three_numbers(-math.inf),
    "MODEL.PIXEL_STD": _three_numbers(0),
    "MODEL.RESNETS.DEPTH": (
        "18, 34, 50, 101 or 152",
        lambda value: value in (18, 34, 50, 101, 152),
    ),
    "MODEL.RESNETS.NORM": _one_of("FrozenBN", "BN", "SyncBN", "GN"),
    "MODEL.RESNETS.OUT_FEATURES": _STAGES,
    "MODEL.FPN.IN_FEATURES": _STAGES,
    "MODEL.TAUGHT.BASE_CLASS_COUNT": _POSITIVE,
    "MODEL.DETAIL_NET.DROPOUT": _BELOW_ONE,
    "INPUT.PASTE.FROM": _NAMES,
    "INPUT.PASTE.ONTO": _NAMES,
    "INPUT.PASTE.HEIGHTS": _sizes(2),
    "INPUT.PASTE.RESTYLED_SHARE": _SHARE,
    "INPUT.ROTATION_SHARE": _SHARE,
    "INPUT.OTHER_CAMERA_SHARE": _SHARE,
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
    "MODEL.TIMM.OUTPUT_STRIDE": ("0, 8 or 16", lambda value: value in (0, 8, 16)),
    "MODEL.MIT.SIZE": _one_of(*DEPTHS),
    "MODEL.FREESEG.CLASS_VECTORS": _POSITIVE,
    "MODEL.FREESEG.PROMPT_STAGE": _BELOW_ONE,
    "MODEL.FREESEG.ENSEMBLE": _SHARE,
    "MODEL.DENSE_CLIP.HIDDEN_DIM": ("a multiple of 4", lambda value: value > 0 == value % 4),
    "MODEL.AST.LATENT_DIM": _POSITIVE,
    "DATASETS.UNSEEN": _NAMES,
    "DATASETS.TRAIN": _NAMES,
    "DATASETS.TARGET": _NAMES,
    "DATASETS.TEST": _NAMES,
    "DATASETS.TRAIN_OPTIONS": _SET_OPTIONS,
    "DATASETS.TARGET_OPTIONS": _SET_OPTIONS,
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
    "ADAPTATION.REGIONS.METRIC": _one_of("geodesic", "cosine", "joint_pca", "probe"),
    "ADAPTATION.REGIONS.SUBSPACE_DIM": _POSITIVE,
    "ADAPTATION.REGIONS.CROPS": _POSITIVE,
    "ADAPTATION.REGIONS.BANK_SIZE": _POSITIVE,
    "ADAPTATION.DISTILLATION.SHORT_EDGES": _sizes(0, 1, 2, 3),
    "ADAPTATION.SELF_TRAINING.UNSMOOTHED_CLASSES": _NAMES,
    "ADAPTATION.SAC.VIEWS": _POSITIVE,
    "ADAPTATION.SAC.UPDATE_PERIOD": _POSITIVE,
    "ADAPTATION.PRODA.DISTILLATIONS": _rising_shares(0, 1, 2),
    "ADAPTATION.PRODA.PROTOTYPE_RATE": _SHARE,
    "ADAPTATION.FLOW.SIZE": _POSITIVE,
    "ADAPTATION.FLOW.SCALES": ("from 1 to 8", lambda value: 1 <= value <= 8),
    "ADAPTATION.FLOW.COUPLINGS": _POSITIVE,
    "ADAPTATION.DAFORMER.THINGS": _NAMES,
    "ADAPTATION.MIC.BLOCK": _POSITIVE,
    "ADAPTATION.MIC.MASKED_SHARE": _SHARE,
    "ADAPTATION.AST.STAGES": _rising_shares(3),
    "ADAPTATION.AST.PAIRS": _one_of("farthest", "random"),
    "SOLVER.OPTIMIZER": _one_of("adamw", "sgd"),
    "SOLVER.IMS_PER_BATCH": _POSITIVE,
    "SOLVER.MAX_ITER": _POSITIVE,
    "SOLVER.CHECKPOINT_PERIOD": _POSITIVE,
    "TEST.PIXEL_METRES": ("from 0.001 to 100", lambda value: 0.001 <= value <= 100),
    "TEST.CLASS_WORDS": _NAMES,
    "TEST.TILE_OVERLAP": ("from 0 to 0.9", lambda value: 0 <= value <= 0.9),
}
_NUMBER: Rule = (
    "finite and not negative",
    lambda value: type(value) not in (int, float) or 0 <= value < math.inf,
)


def find_problems(settings: Mapping[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        wanted, holds = _RULES.get(key) or _RULES.get(key.rpartition(".")[2], _NUMBER)
        if value is None:
            yield f"{key} has no value"
        elif not holds(value):
            yield f"{key} must be {wanted}, but is {value!r}"
