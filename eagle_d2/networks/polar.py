"""The polar transform (Shi et al. 2019): an overhead image unrolled into a street-like strip.

The strip's bottom row is the image's centre. Its top row is the circle through the corners, not
the inscribed one, so that every pixel can be mapped back.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

_ASPECT = 5.5  # of the published strips, 616 by 112


def through_polar_view(network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    return roll_up(network(unroll(images.float())), images.shape[-2:])


def unroll(images: Tensor) -> Tensor:
    height, width = images.shape[-2:]
    reach = math.hypot(height, width) / 2
    rows, columns = math.ceil(reach), math.ceil(_ASPECT * reach)
    radius = reach * (1 - _centres(rows, images.device))[:, None]
    angle = 2 * math.pi * _centres(columns, images.device)
    grid = torch.stack([-2 * radius * angle.sin() / width, 2 * radius * angle.cos() / height], -1)
    return _sample(images, grid, "reflection")


def roll_up(strips: Tensor, size: Sequence[int]) -> Tensor:
    """The inverse of `unroll`, from strips of any resolution to maps of the images' `size`."""
    down, right = ((_centres(length, strips.device) - 0.5) * length for length in size)
    radius = torch.hypot(down[:, None], right) / (math.hypot(*size) / 2)
    turn = torch.atan2(-right, down[:, None]) / (2 * math.pi) % 1
    return _sample(strips, torch.stack([2 * turn - 1, 1 - 2 * radius], -1), "border")


def _centres(count: int, device: torch.device) -> Tensor:
    return (torch.arange(count, device=device) + 0.5) / count


def _sample(maps: Tensor, grid: Tensor, padding: str) -> Tensor:
    grid = grid.expand(len(maps), -1, -1, -1)
    return F.grid_sample(maps, grid, padding_mode=padding, align_corners=False)
