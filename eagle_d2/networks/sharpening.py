"""Giving a text model's coarse and noisy scores the outlines of what the image shows."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .pixel_losses import resized

_SHARPNESS = 15  # of the cosines between two cells' features
_REACH = 2  # cells either way, from which a pixel may take its score
_COLOUR_SPREAD, _PLACE_SPREAD = 18, 0.9  # standard deviations, in levels and in cells


def shared_among_alike(scores: Tensor, features: Tensor) -> Tensor:
    """Each cell of the features (B, D, h, w) takes the mean score of the cells that resemble it.

    That removes most of a text model's noise, and gives its scores the features' outlines.
    """
    cells = F.normalize(features.float()).flatten(2)
    weights = (_SHARPNESS * cells.mT @ cells).softmax(-1)
    return (resized(scores, features).flatten(2) @ weights.mT).unflatten(2, features.shape[2:])


def enlarged_along_edges(scores: Tensor, images: Tensor, factor: int) -> Tensor:
    """(B, C, factor h, factor w): each pixel takes the scores of near cells of its own colour.

    This is joint bilateral upsampling, by Kopf et al. (2007).
    """
    (height, width), side = scores.shape[2:], 2 * _REACH + 1
    size = (factor * height, factor * width)
    fine = F.interpolate(images.float(), size, mode="bilinear", antialias=True)
    pixels = F.pixel_unshuffle(fine, factor).unflatten(1, (3, -1)).flatten(3).permute(0, 3, 2, 1)

    def around(maps: Tensor) -> Tensor:
        """(B, cells, neighbours, C)"""
        near = F.unfold(F.pad(maps, (_REACH,) * 4, "replicate"), side)
        return near.unflatten(1, (-1, side**2)).permute(0, 3, 2, 1)

    colours = around(F.avg_pool2d(fine, factor))
    within = (torch.arange(factor, device=scores.device) + 0.5) / factor - 0.5
    apart = (within[:, None] - torch.arange(-_REACH, _REACH + 1, device=scores.device)).square()
    places = (apart[:, None, :, None] + apart[None, :, None, :]).reshape(factor**2, side**2)
    differences = (pixels[..., None, :] - colours[:, :, None]).square().mean(-1)
    weights = (-differences / (2 * _COLOUR_SPREAD**2) - places / (2 * _PLACE_SPREAD**2)).softmax(-1)
    enlarged = (weights @ around(scores)).permute(0, 3, 2, 1)  # (B, C, pixels of a cell, cells)
    return F.pixel_shuffle(enlarged.flatten(1, 2).unflatten(2, (height, width)), factor)
