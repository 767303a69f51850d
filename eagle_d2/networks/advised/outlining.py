"""Mending one tile's probabilities (C, h, w) on the CPU: specks go, and regions get outlines."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .sam import Outlines

OBJECTS = {"car": 0.75, "person": 0.65}  # each with the least mean probability of a true one
_GRID, _PLAIN_GRID = 6, 2  # points along each side; fewer where a tile shows one class
_MOST_OBJECTS = 44
# What an outline needs: the mean probability of its class within it, SAM's own estimate of its IoU,
# and how little it moves with the threshold. An object's is mostly edge, and so needs less.
_REGION_NEEDS, _OBJECT_NEEDS = (0.7, 0.6, 0.75), (0.55, 0.5, 0.5)
_VOTE = 0.85  # the share of a cell's probability that its regions decide


def without_specks(probabilities: Tensor, least_means: Mapping[int, float]) -> Tensor:
    """Each of these classes stays only in connected parts that are sure enough on average."""
    result, top = probabilities.clone(), probabilities.max(0).indices
    for index, least in least_means.items():
        result[index, _mean_of_its_part(probabilities[index], top == index) < least] *= 0.01
    return result / result.sum(0)


def prompt_points(probabilities: Tensor, objects: Sequence[int]) -> Tensor:
    """(P, 2) x and y from 0 to 1: the middle of each object of these classes, and an even grid."""
    top, peaks = probabilities.max(0).indices, []
    for index in objects:
        inside = (top == index).numpy()
        depth = cv2.distanceTransform(np.pad(inside, 1).astype(np.uint8), cv2.DIST_L2, 3)
        depth = cv2.GaussianBlur(depth[1:-1, 1:-1] * probabilities[index].numpy(), (0, 0), 0.7)
        highest = inside & (depth == cv2.dilate(depth, np.ones((5, 5)))) & (depth > 0.25)
        peaks += [(float(depth[row, column]), column, row) for row, column in np.argwhere(highest)]
    cells = torch.tensor(sorted(peaks, reverse=True)[:_MOST_OBJECTS]).view(-1, 3)[:, 1:].float()
    count = _PLAIN_GRID if top.flatten().bincount().max() >= 0.98 * top.numel() else _GRID
    steps = (torch.arange(count) + 0.5) / count
    middles = (cells + 0.5) / torch.tensor(top.shape[::-1])
    return torch.cat([middles, torch.cartesian_prod(steps, steps)])


def snapped(probabilities: Tensor, outlines: Outlines, objects: Sequence[int]) -> Tensor:
    """A sound outline that is mostly of one class becomes all of it. Objects also end with it."""
    logits, quality = outlines
    masks = (logits > 0).float()
    areas = masks.sum((1, 2))
    stability = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)
    sums = torch.einsum("mhw,chw->mc", masks, probabilities)
    purity, classes = (sums / areas.clamp(min=1)[:, None]).max(1)
    merits = torch.stack([purity * (areas >= 3), quality, stability], 1)
    top, small = probabilities.max(0).indices, torch.tensor(objects, dtype=torch.long)

    regions = (merits > torch.tensor(_REGION_NEEDS)).all(1) & ~torch.isin(classes, small)
    ballots = F.one_hot(classes, len(probabilities)) * (regions * quality * purity)[:, None]
    votes = torch.einsum("mc,mhw->chw", ballots, masks)
    decided = (votes.sum(0) > 0) & ~torch.isin(top, small)  # a road's outline covers its cars
    result = probabilities.lerp(votes / votes.sum(0).clamp(min=1e-6), _VOTE * decided)

    sound = (merits > torch.tensor(_OBJECT_NEEDS)).all(1)
    for index in objects:
        inside = masks[sound & (classes == index)].sum(0) > 0
        rim = (F.max_pool2d(inside[None].float(), 5, 1, 2)[0] > 0) & ~inside
        # Only of objects that SAM has found most of, and not of those where it saw one window.
        result[index, rim & (_mean_of_its_part(inside.float(), top == index) > 0.4)] *= 0.02
        result[:, inside] *= 0.05
        result[index, inside] = 1
    return result / result.sum(0)


def _mean_of_its_part(values: Tensor, mask: Tensor) -> Tensor:
    """(h, w): the mean of the values over each cell's connected part of the mask, and 0 off it."""
    parts = cv2.connectedComponents(mask.numpy().astype(np.uint8))[1].astype(np.intp)
    means = np.bincount(parts.ravel(), values.numpy().ravel()) / np.bincount(parts.ravel()).clip(1)
    return torch.from_numpy(means[parts]) * mask
