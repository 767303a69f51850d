"""How a run uses each of its data sets: how often, at what scale and under which view."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from .catalog import get_dataset
from .frame import Frame


@dataclass(frozen=True)
class Use:
    weight: float = 1  # how often each frame is drawn in an epoch
    short_edge: tuple[int, int] | None = None  # None leaves it to the crop
    view: str = ""

    @property
    def copies(self) -> int:
        """How many times a stream lists each frame."""
        return math.ceil(self.weight)

    @property
    def chance(self) -> float:
        """That an epoch draws one of those copies."""
        return self.weight / self.copies


def source_use(cfg: CfgNode, name: str) -> Use:
    """A labelled set that is known to show the target view is scaled and prompted as that is."""
    datasets = cfg.DATASETS
    options = options_of(datasets.TRAIN_OPTIONS, name)
    view = options.get("VIEW", default_view(cfg, name))
    as_target = view == datasets.TARGET_VIEW != datasets.SOURCE_VIEW
    return _use(options, view, cfg.INPUT.MIN_SIZE_TARGET if as_target else ())


def default_view(cfg: CfgNode, name: str) -> str:
    """Of a set of DATASETS.TRAIN."""
    datasets = cfg.DATASETS
    custom = options_of(datasets.CUSTOM, name)  # whose view, if not given, is only a guess
    known = custom.get("VIEW") if custom else get_dataset(name).view
    return datasets.TARGET_VIEW if known == datasets.TARGET_VIEW else datasets.SOURCE_VIEW


def target_use(cfg: CfgNode, name: str) -> Use:
    options = options_of(cfg.DATASETS.TARGET_OPTIONS, name)
    return _use(options, options.get("VIEW", cfg.DATASETS.TARGET_VIEW), ())


def scored_view(cfg: CfgNode, name: str) -> str:
    source = cfg.DATASETS.SOURCE_VIEW
    return source if get_dataset(name).view == source else cfg.DATASETS.TARGET_VIEW


def joined_with_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Flat settings in a form to compare, where a repeated name counts as a weight."""
    joined = dict(settings)
    for key in ("DATASETS.TRAIN", "DATASETS.TARGET"):
        entries, joined[key] = joined.pop(f"{key}_OPTIONS"), []
        for name, repeats in itertools.groupby(settings[key]):
            options = {"NAME": name, "WEIGHT": 1, **options_of(entries, name)}
            joined[key].append(options | {"WEIGHT": options["WEIGHT"] * len(list(repeats))})
    return joined


def options_of(entries: Sequence[Mapping[str, Any]], name: str) -> Mapping[str, Any]:
    return next((entry for entry in entries if entry["NAME"] == name), {})


def _use(options: Mapping[str, Any], view: str, sizes: Sequence[int]) -> Use:
    sizes = options.get("MIN_SIZE", sizes)
    return Use(options.get("WEIGHT", 1), (min(sizes), max(sizes)) if sizes else None, view)


class Epochs:
    """Endless shuffled passes over `frames`, in which each comes up with its own chance."""

    def __init__(self, frames: Sequence[Frame], chances: Sequence[float]) -> None:
        self.frames, self._ends = frames, np.cumsum(chances)
        self._length = max(round(self._ends[-1]), 1)
        self._latest: tuple[Any, np.ndarray] = (None, np.zeros(0, int))

    def frame_at(self, seed: tuple[int, ...], position: int) -> int:
        epoch, offset = divmod(position, self._length)
        if self._latest[0] != (seed, epoch):
            random = np.random.default_rng([*seed, 0, epoch])
            # Evenly spaced points with one random shift meet each frame as often as its chance.
            points = random.permutation(self._length) + random.random()
            order = self._ends[:-1].searchsorted(points * self._ends[-1] / self._length, "right")
            self._latest = (seed, epoch), order
        return int(self._latest[1][offset])
