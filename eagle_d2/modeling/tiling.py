"""Predicting a large image in overlapping tiles."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

_PIXELS_PER_PASS = 512 * 512


@dataclass(frozen=True)
class Tiling:
    size: int = 0  # 0 predicts the image whole
    overlap: float = 0.25  # the least share of a tile that its neighbour also covers

    def predict(self, image: Tensor, probabilities: Callable[[Tensor], Tensor]) -> Tensor:
        """Class probabilities (C, h, w) that cover the image (3, H, W).

        `probabilities` maps tiles (B, 3, H', W') to (B, C, h', w'). Tiles fade into each other.
        """
        height, width = image.shape[-2:]
        if not self.size or max(height, width) <= self.size:
            return probabilities(image[None])[0]
        tile_size = (min(self.size, height), min(self.size, width))
        windows = itertools.product(self._spans(height), self._spans(width))
        fade = _tent(tile_size[0], image.device)[:, None] * _tent(tile_size[1], image.device)
        total = None
        for group in itertools.batched(windows, max(_PIXELS_PER_PASS // math.prod(tile_size), 1)):
            tiles = probabilities(torch.stack([image[:, rows, columns] for rows, columns in group]))
            tiles = F.interpolate(tiles, tile_size, mode="bilinear").mul_(fade)
            if total is None:
                total = tiles.new_zeros(tiles.shape[1], height, width)
            for tile, (rows, columns) in zip(tiles, group, strict=True):
                total[:, rows, columns] += tile
        assert total is not None
        return total.div_(total.sum(0))

    def _spans(self, length: int) -> list[slice]:
        slack = max(length - self.size, 0)
        gaps = math.ceil(slack / max(int(self.size * (1 - self.overlap)), 1))
        starts = (slack * index // max(gaps, 1) for index in range(gaps + 1))
        return [slice(start, start + self.size) for start in starts]


def _tent(length: int, device: torch.device) -> Tensor:
    centres = torch.arange(length, device=device) + 0.5
    return torch.minimum(centres, length - centres)
