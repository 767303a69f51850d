"""From a sweep file to the checked config and the folder of each of its runs."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode

from eagle_d2.config import load_config, read_yaml
from eagle_d2.config.loading import default_config
from eagle_d2.errors import InputError
from eagle_d2.runtime.settings import flatten
from eagle_d2.runtime.zoo import find_config
from eagle_d2.storage import digest

MOST_RUNS = 2000
# These change neither the weights nor the scores.
_NEUTRAL_KEYS = (
    "OUTPUT_DIR",
    "MODEL.DEVICE",
    "DATALOADER.NUM_WORKERS",
    "DATALOADER.CACHED_FRAMES",
    "SOLVER.CHECKPOINT_PERIOD",
    "SOLVER.MICRO_BATCH",
)


@dataclass
class Run:
    cfg: CfgNode

    @property
    def directory(self) -> Path:
        return Path(self.cfg.OUTPUT_DIR)

    def settings(self) -> dict[str, Any]:
        """Those that decide its result."""
        return {key: value for key, value in flatten(self.cfg).items() if key not in _NEUTRAL_KEYS}


@dataclass
class Row:
    label: str
    runs: list[Run]  # one for each seed
    overrides: str = ""  # those of the command line that change its result


@dataclass
class Sweep:
    name: str
    title: str
    rows: list[Row]
    path: Path
    overrides: list[str]  # keys and values in turn


def read_sweep(name: str | Path, directory: Path, overrides: Sequence[str] = ()) -> Sweep:
    """A run's folder is named by its settings. So equal rows, of any sweeps, share their runs."""
    path = find_config(name, "sweeps")
    try:
        content = _mapping(read_yaml(path), "the file", {"title", "seeds", "groups"})
        groups = content.get("groups")
        if not isinstance(groups, list) or not groups:
            raise InputError("needs a list of `groups`")
        entries = (
            entry for group in groups for entry in _entries(group, content.get("seeds", [0]))
        )
        planned = list(itertools.islice(entries, MOST_RUNS + 1))
        if sum(len(seeds) for *_, seeds in planned) > MOST_RUNS:
            raise InputError(f"has more than {MOST_RUNS} runs")
        defaults, rows = flatten(default_config()), {}
        for label, config, settings, seeds in planned:
            if label in rows:
                raise InputError(f"has two rows called {label!r}")
            beside = path.parent / config
            words = [*itertools.chain(*settings.items()), *overrides]
            try:
                cfg = load_config(beside if beside.is_file() else config, words)
            except InputError as error:
                raise InputError(f"row {label!r}: {error}") from error
            runs = [_run(cfg, seed, defaults, directory) for seed in seeds]
            rows[label] = Row(label, runs, " ".join(with_effect(overrides)))
    except (InputError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error}") from error
    title = str(content.get("title") or path.stem)
    return Sweep(path.stem, title, list(rows.values()), path, list(overrides))


def with_effect(overrides: Sequence[str], wanted: bool = True) -> list[str]:
    """Those that change a run's result, or else those that do not."""
    pairs = sorted(dict(zip(overrides[::2], overrides[1::2], strict=True)).items())
    return [word for pair in pairs if (pair[0] not in _NEUTRAL_KEYS) == wanted for word in pair]


def _entries(group: Any, seeds: Any) -> Iterator[tuple[str, str, dict[str, Any], list[int]]]:
    """Each row's label, config, overrides and seeds."""
    group = _mapping(group, "a group", {"configs", "overrides", "seeds"})
    seeds = group.get("seeds", seeds)
    sound = isinstance(seeds, list) and all(
        type(seed) is int and 0 <= seed < 2**32 for seed in seeds
    )
    if not sound or not seeds or len(set(seeds)) < len(seeds):
        raise InputError(f"`seeds` must be a list of distinct integers, but is {seeds!r}")
    configs = _mapping(group.get("configs"), "a group's `configs`")
    variants = _mapping(group.get("overrides", {"": {}}), "a group's `overrides`")
    for (first, config), (second, settings) in itertools.product(configs.items(), variants.items()):
        flat = flatten(_mapping(settings, f"the overrides {second!r}") if settings else {})
        if reserved := flat.keys() & {"SEED", "OUTPUT_DIR"}:
            raise InputError(f"the overrides {second!r} set {reserved.pop()}, which the sweep sets")
        yield ", ".join(filter(None, map(str, (first, second)))), str(config), flat, seeds


def _mapping(value: Any, what: str, keys: set[str] | None = None) -> dict[Any, Any]:
    if not isinstance(value, dict) or not value:
        raise InputError(f"{what} must be a mapping")
    if keys and (unknown := value.keys() - keys):
        raise InputError(
            f"{what} has the key {unknown.pop()!r}; known are {', '.join(sorted(keys))}"
        )
    return value


def _run(cfg: CfgNode, seed: int, defaults: dict[str, Any], directory: Path) -> Run:
    cfg = cfg.clone()
    cfg.defrost()
    cfg.SEED = seed
    # Only what differs from the defaults, so that a release that adds a key finds earlier runs.
    own = sorted(item for item in Run(cfg).settings().items() if item[1] != defaults[item[0]])
    cfg.OUTPUT_DIR = str(directory / "runs" / digest(own)[:12])
    cfg.freeze()
    return Run(cfg)
