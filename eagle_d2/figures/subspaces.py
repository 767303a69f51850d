"""Figure 7: each view's mean and leading directions, and the geodesic between their subspaces."""

import numpy as np
from detectron2.config import CfgNode
from matplotlib.figure import Figure
from torch import Tensor

from eagle_d2.classes import ClassSet
from eagle_d2.geodesic import GeodesicFlow, principal_basis

from .drawing import picture_grid
from .frames import SIDE, read_frames

_COLUMNS = 7


def subspaces(cfg: CfgNode, count: int) -> Figure:
    datasets, rows, titles, views = cfg.DATASETS, [], [], []
    for names, view in (
        (datasets.TRAIN, datasets.SOURCE_VIEW),
        (datasets.TARGET, datasets.TARGET_VIEW),
    ):
        vectors = read_frames(names, ClassSet(), count, labelled=False).images.flatten(1) / 255
        mean, basis = (
            vectors.mean(0),
            principal_basis(vectors, cfg.ADAPTATION.CROSS_VIEW.SUBSPACE_DIM),
        )
        directions = basis.T[: _COLUMNS - 1]
        rows.append(
            [_picture(mean), *(_picture(0.5 + part / (6 * part.std())) for part in directions)]
        )
        titles.append([f"{view} view: mean", *(f"direction {n}" for n in range(1, _COLUMNS))])
        views.append((vectors[0], mean, basis))

    # A source frame keeps its coordinates, while the basis and the mean move to the target's.
    (frame, source_mean, source_basis), (_, target_mean, target_basis) = views
    flow, positions = GeodesicFlow(source_basis, target_basis), np.linspace(0, 1, _COLUMNS).tolist()
    coordinates = (frame - source_mean) @ flow.basis_at(0)
    rows.append(
        [
            _picture(source_mean.lerp(target_mean, at) + flow.basis_at(at) @ coordinates)
            for at in positions
        ]
    )
    titles.append([f"geodesic, ν = {at:.2f}" for at in positions])
    return picture_grid(rows, titles, 1.6)


def _picture(vector: Tensor) -> np.ndarray:
    return vector.view(3, SIDE, SIDE).permute(1, 2, 0).clamp(0, 1).numpy()
