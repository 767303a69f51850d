"""How much larger or smaller than usual the model should see the footage, found by trying."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch

from eagle_d2.storage import cached_tensors

from .examples import MOST_TILES, Examples, in_few_tiles
from .features import Features
from .learner import Learner, Space

_LEAST_OF_A_CLASS = 8  # clicks, on average; fewer cannot tell two zooms apart
_TRIED_TILES = 200
# The held-out loss that a step must save. A coarser one blurs edges, which few labels show, and a
# finer one makes `predict` four times slower.
_WORTH_COARSER, _WORTH_FINER = 0.02, 0.04
_WORTH_COARSER_BY_STROKES = 0.06


def remembered_zoom(
    features: Features, names: Sequence[str], examples: Examples, stills: Sequence[Path]
) -> float:
    """Found once for this footage and these classes, so that more labels need no more tiles."""
    if examples.weights.sum() < _LEAST_OF_A_CLASS * len(names) or not examples.folds().any():
        return 1
    stored = cached_tensors(
        "teaching",
        ([*map(features.key, stills)], sorted(names)),
        lambda: {"zoom": torch.tensor(find_zoom(features, names, examples, stills))},
    )
    return float(stored["zoom"])


def find_zoom(
    features: Features, names: Sequence[str], examples: Examples, stills: Sequence[Path]
) -> float:
    """1/4, 1/2, 1 or 2."""
    examples = examples.take(in_few_tiles(examples.tiles, examples.labels, _TRIED_TILES))

    @cache
    def loss(zoom: float) -> float:
        return _held_out_loss(features, names, examples, zoom)

    zoom, worth = 1.0, _WORTH_COARSER_BY_STROKES if examples.miss_borders else _WORTH_COARSER
    while zoom > 1 / 4 and loss(zoom / 2) < loss(zoom) - worth:
        zoom /= 2
    has_room = 4 * sum(len(features.grid(path, 1).tiles) for path in stills) <= MOST_TILES
    may_gain = has_room and loss(1 / 2) > loss(1) + _WORTH_FINER
    return 2.0 if may_gain and loss(2) < loss(1) - _WORTH_FINER else zoom


def _held_out_loss(
    features: Features, names: Sequence[str], examples: Examples, zoom: float
) -> float:
    """Brier's score, in which each class has an equal say."""
    examples, described = examples.described(features, zoom, f"Trying zoom {zoom:g}")
    space = Space(described, features.widths)
    learner = Learner(names, features.weights.classes, space, examples, described)
    errors = np.square(learner.held_out().numpy() - np.eye(len(names))[examples.labels]).sum(1)
    weights = examples.weights / np.bincount(examples.labels, examples.weights)[examples.labels]
    return float(np.nansum(weights * errors) / len(names))
