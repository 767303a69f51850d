"""Settings by dotted key, as weights files store them and `--set` changes them.

`implied_settings.json` has every stored key, with the value that a file which lacks it was made
with. So its values never change, whatever becomes of the config's defaults, and a new key gets the
value that keeps earlier files' results.
"""

import ast
import difflib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from eagle_d2.errors import InputError, bullet_list

from .rules import find_problems

Settings = Mapping[str, Any]

IMPLIED: Settings = json.loads(Path(__file__).with_name("implied_settings.json").read_bytes())
# These describe one machine or one run, and are not stored.
LOCAL: Settings = {
    "OUTPUT_DIR": "./output",
    "MODEL.DEVICE": "cpu",
    "MODEL.WEIGHTS": "",
    "MODEL.BACKBONE.WEIGHTS": "",
    "MODEL.TIMM.WEIGHTS": "pretrained",
    "MODEL.MIT.WEIGHTS": "pretrained",
    "MODEL.PROMPTS.CLIP_CHECKSUM": "",
    "ADAPTATION.REGIONS.ENCODER_WEIGHTS": "pretrained",
    "DATASETS.CUSTOM": [],
    "TEST.CACHE_FEATURES": False,
}


def flatten(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by dotted key. Tuples become lists, so that a config equals its dumped copy."""
    flat: dict[str, Any] = {}
    for name, value in node.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = json.loads(json.dumps(value, default=str))
    return flat


def portable_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Every stored key, with a config's value if it has one."""
    flat = flatten(config)
    return {key: flat.get(key, implied) for key, implied in IMPLIED.items()}


def for_this_machine(source: str, stored: Settings, overrides: Settings) -> dict[str, Any]:
    """All settings, checked. An override may be text, as on a command line."""
    known = {**IMPLIED, **LOCAL, "MODEL.DEVICE": best_device()}
    for key in sorted(overrides.keys() - known.keys()):
        similar = difflib.get_close_matches(key, known, 1)
        raise InputError(f"There is no setting {key}." + "".join(f" Is it {k}?" for k in similar))
    changed = {key: _parsed(value, known[key]) for key, value in overrides.items()}
    settings = known | dict(stored) | changed
    problems = [
        f"{key} must be a value such as {known[key]!r}, but is {value!r}"
        for key, value in settings.items()
        if type(value) is not type(known[key])
    ]
    if problems := problems or list(find_problems(settings)):
        raise InputError(f"{source}: bad settings:{bullet_list(problems)}")
    return settings


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _parsed(value: Any, like: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError):
            literal = ast.literal_eval(value)
            value = literal if isinstance(literal, str) or not isinstance(like, str) else value
    if type(value) is int and type(like) is float:
        return float(value)
    return json.loads(json.dumps(value, default=str))
