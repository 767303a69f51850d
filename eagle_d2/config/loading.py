"""Reading a config file, without running code from it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import yaml
from detectron2.config import CfgNode, get_cfg
from detectron2.utils.file_io import PathManager

from eagle_d2.data import register_custom_datasets
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.runtime.zoo import find_config

from .conflicts import find_conflicts, find_stray_options
from .defaults import add_eagle_config
from .validation import find_problems


class _Files(CfgNode):
    """Detectron2's reader of `_BASE_` chains, for local files whose keys are all distinct."""

    @classmethod
    def _open_cfg(cls, filename: str) -> IO[bytes]:
        read_yaml(filename)
        return open(filename, "rb")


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
        cfg.merge_from_other_cfg(CfgNode(_Files.load_yaml_with_base(path, allow_unsafe=False)))

    cfg = _build(path, merge, overrides)
    if strays := list(find_stray_options(cfg)):
        raise InputError(f"{path}: bad settings:{bullet_list(strays)}")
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


def _build(name: str, merge: Callable[[CfgNode], None], overrides: Sequence[Any]) -> CfgNode:
    PathManager.set_logging(False)  # iopath's telemetry would log a harmless traceback
    for flag in (word for word in overrides if str(word).startswith("--")):
        raise InputError(f"Put {flag} before the KEY VALUE overrides.")
    cfg, source = default_config(), name
    try:
        merge(cfg)
        source = "The overrides"
        cfg.merge_from_list(list(overrides))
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
