"""Reading a config file, without running code from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import yaml
from detectron2.config import CfgNode, get_cfg
from detectron2.utils.file_io import PathManager

from eagle_d2.data import register_custom_datasets
from eagle_d2.errors import InputError, bullet_list

from .defaults import add_eagle_config
from .validation import find_conflicts, find_problems


class _Files(CfgNode):
    """Detectron2's reader of `_BASE_` chains, for local files whose keys are all distinct."""

    @classmethod
    def _open_cfg(cls, filename: str) -> IO[bytes]:
        with open(filename, "rb") as file:
            yaml.load(file, _DistinctKeyLoader)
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


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> CfgNode:
    """A checked, frozen config, from a file and `KEY VALUE` pairs. Registers its own data sets."""
    PathManager.set_logging(False)  # iopath's telemetry would log a harmless traceback
    cfg = get_cfg()
    add_eagle_config(cfg)
    if not Path(path).is_file():
        raise InputError(f"The config file {path} does not exist.")
    for flag in (word for word in overrides if word.startswith("--")):
        raise InputError(f"Put {flag} before the KEY VALUE overrides.")
    source = str(path)
    try:
        cfg.merge_from_other_cfg(CfgNode(_Files.load_yaml_with_base(source, allow_unsafe=False)))
        source = "The overrides"
        cfg.merge_from_list(list(overrides))
    except (AssertionError, KeyError, OSError, ValueError, yaml.YAMLError) as error:
        reason = error.args[0] if isinstance(error, KeyError) else error
        raise InputError(f"{source}: {reason}") from error
    except (AttributeError, RecursionError, TypeError) as error:
        raise InputError(
            f"{source}: not a mapping of config keys, or a loop of _BASE_ files"
        ) from error
    if problems := list(find_problems(cfg)) or list(find_conflicts(cfg)):
        raise InputError(f"{path}: bad settings:{bullet_list(problems)}")
    register_custom_datasets(cfg)
    cfg.freeze()
    return cfg
