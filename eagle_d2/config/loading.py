"""Reading a config file, without running code from it."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import yaml
from detectron2.config import CfgNode, get_cfg

from eagle_d2.data import register_config, register_custom_datasets
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.runtime.settings import flatten
from eagle_d2.runtime.zoo import find_config, packaged_config

from .conflicts import find_conflicts, find_stray_options
from .defaults import add_eagle_config
from .validation import find_problems


class _Files(CfgNode):
    """Detectron2's reader of `_BASE_` chains, for local or packaged files with distinct keys."""

    @classmethod
    def _open_cfg(cls, filename: str) -> IO[str]:
        content = read_yaml(filename)
        if isinstance(base := content.get("_BASE_"), str):
            beside, packaged = (
                Path(filename).parent / Path(base).expanduser(),
                packaged_config(base),
            )
            found = packaged if packaged.is_file() and not beside.is_file() else beside
            content["_BASE_"] = str(found.absolute())
        return io.StringIO(yaml.safe_dump(content, sort_keys=False))


class _DistinctKeyLoader(yaml.SafeLoader):
    """PyYAML would let a second `SOLVER:` block silently replace the whole first one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"{key.value} is given twice\n{key.start_mark}")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: str | Path) -> Any:
    with open(path, "rb") as file:
        return yaml.load(file, _DistinctKeyLoader)


def load_config(path: str | Path, overrides: Sequence[Any] = ()) -> CfgNode:
    """A checked, frozen config, from a file and `KEY VALUE` pairs. Registers its own data sets."""
    path = str(find_config(path))

    def merge(cfg: CfgNode) -> None:
        content = _Files.load_yaml_with_base(path, allow_unsafe=False)
        cfg.merge_from_other_cfg(CfgNode(_with_floats(content, cfg)))

    cfg = _build(path, merge, overrides)
    if strays := list(find_stray_options(cfg)):
        raise InputError(f"{path}: bad settings:{bullet_list(strays)}")
    register_config(cfg)
    return cfg


def restore_config(
    source: str, settings: Mapping[str, Any], overrides: Mapping[str, Any]
) -> CfgNode:
    """As `load_config`, from the settings that the file `source` stores."""
    stored, changed = (list(chain(*part.items())) for part in (settings, overrides))
    return _build(source, lambda cfg: cfg.merge_from_list(stored), changed)


def default_config() -> CfgNode:
    cfg = get_cfg()
    add_eagle_config(cfg)
    return cfg


def _with_floats(given: Any, default: Any) -> Any:
    """yacs would refuse 0 for 0.0."""
    if isinstance(given, dict) and isinstance(default, dict):
        return {key: _with_floats(value, default.get(key)) for key, value in given.items()}
    is_whole = type(given) in (int, str) and re.fullmatch(r"[-+]?\d+", str(given))
    return float(given) if is_whole and type(default) is float else given


def _build(name: str, merge: Callable[[CfgNode], None], overrides: Sequence[Any]) -> CfgNode:
    for flag in (word for word in overrides if str(word).startswith("--")):
        raise InputError(f"Put {flag} before the KEY VALUE overrides.")
    cfg, source = default_config(), name
    try:
        merge(cfg)
        source = "The overrides"
        defaults, words = flatten(cfg), list(overrides)
        for index in range(1, len(words), 2):
            words[index] = _with_floats(words[index], defaults.get(words[index - 1]))
        cfg.merge_from_list(words)
    except (AssertionError, KeyError, OSError, ValueError, yaml.YAMLError) as error:
        reason = error.args[0] if isinstance(error, KeyError) else error
        raise InputError(f"{source}: {reason}") from error
    except (AttributeError, RecursionError, TypeError) as error:
        raise InputError(
            f"{source}: not a mapping of config keys, or a loop of _BASE_ files"
        ) from error
    try:
        if problems := list(find_problems(cfg)) or list(find_conflicts(cfg)):
            raise InputError(f"bad settings:{bullet_list(problems)}")
        register_custom_datasets(cfg)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    cfg.freeze()
    return cfg
