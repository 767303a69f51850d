"""EAGLE's premise (Eq. 4 and 7): across views, image distance is α times segmentation distance."""

from typing import NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from matplotlib.figure import Figure
from torch import Tensor

from eagle_d2.adaptation import CrossView
from eagle_d2.classes import ClassSet
from eagle_d2.data import Batch, scored_classes, town
from eagle_d2.geodesic import GeodesicFlow, principal_basis

from .frames import SIDE, as_batch, read_frames

_MOST_POINTS = 4000


class Fit(NamedTuple):
    pairs: int
    correlation: float  # Pearson's
    alpha: float  # the least-squares slope of D_x = α D_y


def fit(image_distances: Tensor, label_distances: Tensor) -> Fit:
    x, y = image_distances.double(), label_distances.double()
    return Fit(len(x), float(torch.stack([x, y]).corrcoef()[0, 1]), float(x @ y / (y @ y)))


def premise(cfg: CfgNode, count: int) -> tuple[Figure, dict[str, Fit]]:
    """On the town's paired views, and on the config's source and test frames, by true labels."""
    classes = scored_classes(cfg)
    table = np.array([classes.index_of(name) for name in town.CATEGORIES], np.uint8)
    views = (
        as_batch(
            (view.image, table[view.labels])
            for view in (town.render_view(seed, name) for seed in range(count))
        )
        for name in ("car", "drone")
    )
    distances = _distances(cfg, classes, *views)
    same = torch.eye(distances.shape[1], dtype=torch.bool)
    frames = (
        read_frames(names, classes, count, True)
        for names in (cfg.DATASETS.TRAIN, cfg.DATASETS.TEST)
    )
    panels = {
        "town, paired": distances[:, same],
        "town, unpaired": distances[:, ~same],
        "the config's frames, unpaired": _distances(cfg, classes, *frames).flatten(1),
    }
    figure, fits = Figure((12, 4), layout="constrained"), {}
    for axes, (name, (x, y)) in zip(
        figure.subplots(1, 3, sharex=True, sharey=True), panels.items(), strict=True
    ):
        fits[name] = found = fit(x, y)
        shown = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))[:_MOST_POINTS]
        axes.scatter(y[shown], x[shown], 6, alpha=0.5, linewidths=0)
        for alpha, origin, style in (
            (found.alpha, "fitted", "-"),
            (cfg.ADAPTATION.CROSS_VIEW.ALPHA, "config", "--"),
        ):
            ends = np.array([y.min(), y.max()])
            axes.plot(ends, alpha * ends, style, color="black", label=f"α = {alpha:.2f}, {origin}")
        axes.set(title=f"{name}: r = {found.correlation:.2f}", xlabel="D_y", ylabel="D_x")
        axes.legend(frameon=False)
    return figure, fits


def _distances(cfg: CfgNode, classes: ClassSet, source: Batch, target: Batch) -> Tensor:
    """(2, S, T): D_x and D_y, with the vectors of training, in subspaces of these very frames."""
    method = CrossView(cfg)
    method.size, rank = (SIDE, SIDE), cfg.ADAPTATION.CROSS_VIEW.SUBSPACE_DIM
    images = [method.image_vectors(batch) for batch in (source, target)]
    labels = [method.label_vectors(batch, len(classes)) for batch in (source, target)]
    return torch.stack(
        [
            GeodesicFlow(*(principal_basis(view, rank) for view in vectors)).distance(*vectors)
            for vectors in (images, labels)
        ]
    )
