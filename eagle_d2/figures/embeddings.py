"""Features by class (Figure 8) and AST's latents by video, in their two principal directions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from matplotlib import colormaps
from matplotlib.figure import Figure
from torch import Tensor

from eagle_d2.adaptation.parts.styles import style_latents, transforms_of
from eagle_d2.adaptation.parts.survey import survey
from eagle_d2.classes import IGNORE, class_palette
from eagle_d2.data import Batch, CropStream, Frame, get_dataset
from eagle_d2.data.streams import plain_crop
from eagle_d2.geodesic import principal_basis
from eagle_d2.model_zoo import build_trained, config_of
from eagle_d2.modeling import Segmenter
from eagle_d2.networks import Outputs
from eagle_d2.networks.pixel_losses import resized_labels
from eagle_d2.runtime import read_weights
from eagle_d2.spacing import evenly_spaced

from .drawing import add_legend

_CELLS_PER_CLASS = 400


def class_features(
    models: Sequence[str], dataset: str, count: int
) -> tuple[Figure, dict[str, float]]:
    """Also, for each model, the share of the features' variance that lies between classes."""
    frames = evenly_spaced(get_dataset(dataset).frames(labelled=True), count)
    figure, shares = Figure((4.5 * len(models), 4.8), layout="constrained"), {}
    colours: dict[str, Any] = {}
    for axes, name in zip(figure.subplots(1, len(models), squeeze=False)[0], models, strict=True):
        cfg, model = _load(name)
        cells = survey(model, _stream(cfg, model, frames), model.target_view, _labelled_cells)
        features, labels = _balanced(*map(torch.cat, zip(*cells, strict=True)))
        shares[name], palette = (
            between_share(features, labels),
            class_palette(model.classes.names) / 255,
        )
        _scatter(
            axes,
            features,
            palette[labels],
            f"{name}\n{shares[name]:.0%} of the variance is between classes",
        )
        colours |= zip(model.classes.names, map(tuple, palette), strict=False)
    add_legend(figure, colours)
    return figure, shares


def style_codes(name: str, datasets: Sequence[str], count: int) -> tuple[Figure, dict[str, float]]:
    """Frames by their condition or data set. Also each transform's variance between those."""
    cfg, model = _load(name)
    frames, groups = [], []
    for dataset in map(get_dataset, datasets):
        own = evenly_spaced(dataset.frames(labelled=False), count)
        frames += own
        groups += [dataset.condition_of(frame.image) or dataset.name for frame in own]
    kinds, indices = np.unique(groups, return_inverse=True)
    palette, roles = (
        colormaps["tab10"](np.arange(len(kinds)) % 10),
        list(transforms_of(model).coders),
    )
    figure, shares = Figure((5.5 * len(roles), 4.8), layout="constrained"), {}
    for axes, role in zip(figure.subplots(1, len(roles), squeeze=False)[0], roles, strict=True):
        latents = torch.cat(list(style_latents(model, _stream(cfg, model, frames), role))).flatten(
            1
        )
        shares[role] = between_share(latents, torch.from_numpy(indices))
        _scatter(
            axes,
            latents,
            palette[indices],
            f"{role}: {shares[role]:.0%} of the variance is between groups",
        )
    add_legend(figure, dict(zip(kinds, map(tuple, palette), strict=True)))
    return figure, shares


def between_share(vectors: Tensor, groups: Tensor) -> float:
    within = sum(
        (vectors[groups == group] - vectors[groups == group].mean(0)).square().sum()
        for group in groups.unique()
    )
    return float(1 - within / (vectors - vectors.mean(0)).square().sum())


def _load(name: str) -> tuple[CfgNode, Segmenter]:
    weights = read_weights(name)
    cfg = config_of(weights)
    return cfg, build_trained(weights, cfg)


def _stream(cfg: CfgNode, model: Segmenter, frames: Sequence[Frame]) -> CropStream:
    return CropStream(list(frames), model.classes, replace(plain_crop(cfg), flip=False), (0,))


def _labelled_cells(outputs: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
    labels = resized_labels(batch.labels, outputs["features"])
    kept = labels != IGNORE
    return _balanced(
        outputs["features"].permute(0, 2, 3, 1)[kept].float().cpu(), labels[kept].cpu()
    )


def _balanced(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    kept = torch.zeros(len(labels), dtype=torch.bool)
    for index in labels.unique():
        kept[(labels[order] == index).nonzero()[:_CELLS_PER_CLASS]] = True
    return features[order[kept]], labels[order[kept]]


def _scatter(axes: Any, vectors: Tensor, colours: np.ndarray, title: str) -> None:
    points = (vectors - vectors.mean(0)) @ principal_basis(vectors, 2)
    x, y = torch.nn.functional.pad(points, (0, 2 - points.shape[1])).T
    axes.scatter(x, y, 8, colours, linewidths=0)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=9)
