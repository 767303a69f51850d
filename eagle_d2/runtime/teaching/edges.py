"""Making each class end where the user's outlines of it end.

Spots within outlines, and strokes far from them, say little about the border in between, and
classes then swell. So a class's bias is set to make it as likely as not on its outlines.
"""

from collections.abc import Sequence

import numpy as np
import shapely
import torch
from torch.nn import functional as F

from eagle_d2.media.labels import Kind, PictureLabels, Shape
from eagle_d2.spacing import evenly_spaced

from .features import Features, Spots
from .learner import Head

_MOST_OUTLINES, _CROSSINGS = 20, 24  # of a class, and of each outline
_REACH = 10  # pixels to either side, as the network sees them
_LEAST_STEP, _LEAST_SHARE = 2, 1 / 3  # in logits across an edge; of the crossings that have one
_LARGEST_SHIFT = 4


def fitted_to_outlines(
    head: Head,
    features: Features,
    pictures: Sequence[PictureLabels],
    labels: Sequence[int],
    zoom: float,
) -> Head:
    """`labels` give the pictures' index for each of the head's classes."""
    bias = head.bias.clone()
    for index, label in enumerate(labels):
        outlines = [
            (picture, mark)
            for picture in pictures
            for mark in picture.marks
            if isinstance(mark, Shape) and mark.kind is Kind.AREA and mark.label == label
        ]
        if not outlines:
            continue
        parts = [_crossings(features, *at, zoom) for at in evenly_spaced(outlines, _MOST_OUTLINES)]
        spots = Spots(*map(np.concatenate, zip(*parts, strict=True)))
        described = features.at(spots, zoom, "Following outlines")
        logits = F.linear(described.expand(-1, head.weight.shape[1]), *head)
        rivals = logits[:, torch.arange(len(bias)) != index].logsumexp(1)
        before, on, after = (logits[:, index] - rivals).view(-1, 3).T
        # An outline may also run along a shared wall, or lie loosely within a larger region.
        is_edge = ((before - after).abs() > _LEAST_STEP) & ~on.isnan()
        if is_edge.float().mean() >= _LEAST_SHARE:
            bias[index] -= on[is_edge].median().clamp(-_LARGEST_SHIFT, _LARGEST_SHIFT)
    return head._replace(bias=bias)


def _crossings(features: Features, picture: PictureLabels, outline: Shape, zoom: float) -> Spots:
    """In threes: to one side of the outline, on it, and to the other side."""
    grid, steps = features.grid(picture.shot.path, zoom), np.arange(_CROSSINGS) / _CROSSINGS
    line = shapely.buffer(outline.geometry, 0).boundary  # a collection of shapes has none
    on, ahead = (
        shapely.get_coordinates(shapely.line_interpolate_point(line, at, normalized=True))[:, ::-1]
        for at in (steps, steps + 0.25 / _CROSSINGS)
    )
    along = (ahead - on) / np.linalg.norm(ahead - on, axis=1, keepdims=True).clip(1e-9)
    across = along[:, ::-1] * (1, -1) * _REACH * np.divide(grid.size, grid.scaled)
    places = np.floor(np.stack([on - across, on, on + across], 1)).astype(int).reshape(-1, 2)
    return Spots(np.full(len(places), str(picture.shot.path)), places)
