"""Smoothing class probabilities within regions of one colour, after Araslanov and Roth's PAMR."""

import itertools

import torch
from torch import Tensor
from torch.nn import functional as F

DISTANCES = (1, 2, 4)  # to a cell's neighbours, in each of eight directions
COLOUR_SCALE = 9.0  # a mean difference of this many levels divides a neighbour's weight by e


def smooth_along_edges(probabilities: Tensor, images: Tensor, steps: int) -> Tensor:
    """At each step a cell of (B, C, h, w) becomes the weighted mean of its neighbours."""
    colours = F.interpolate(
        images.float(), probabilities.shape[-2:], mode="bilinear", antialias=True
    )
    differences = [(neighbour - colours).abs_().mean(1, True) for neighbour in _neighbours(colours)]
    weights = (torch.stack(differences) / -COLOUR_SCALE).softmax(0)
    for _ in range(steps):
        neighbours, probabilities = _neighbours(probabilities), torch.zeros_like(probabilities)
        for weight, neighbour in zip(weights, neighbours, strict=True):
            probabilities.addcmul_(weight, neighbour)
    return probabilities


def _neighbours(maps: Tensor) -> list[Tensor]:
    margin, (height, width) = max(DISTANCES), maps.shape[-2:]
    padded = F.pad(maps, [margin] * 4, mode="replicate")
    return [
        padded.narrow(2, margin + down, height).narrow(3, margin + right, width)
        for distance in DISTANCES
        for down, right in itertools.product((-distance, 0, distance), repeat=2)
        if down or right
    ]
