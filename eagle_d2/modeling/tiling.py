"""Predicting a large image in overlapping tiles, holding only one row of them at a time."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

Network = Callable[[Tensor], Tensor]  # from tiles (B, 3, H, W) to probabilities (B, C, h, w)

_PIXELS_PER_PASS = 768 * 768
_BAND_ROWS = 128


@dataclass(frozen=True)
class Tiling:
    size: int = 0  # 0 predicts the image whole
    overlap: float = 0.25  # the least share of a tile that its neighbour also covers

    def predict(self, image: Tensor, network: Network, size: tuple[int, int]) -> Iterator[Tensor]:
        """The probabilities of the image (3, H, W) at `size`, as bands (C, rows, width)."""
        if self.size and max(image.shape[1:]) > self.size:
            return _resized(self._strips(image, network), image.shape[1], size)
        whole = network(image[None])[0]
        return _resized([whole], whole.shape[1], size)

    def _strips(self, image: Tensor, network: Network) -> Iterator[Tensor]:
        """Rows that no later tile touches. Tiles fade into each other."""
        height = image.shape[1]
        starts = self._starts(height)
        fade = _tent(min(self.size, height), image.device)[:, None]
        shared = None
        for top, next_top in itertools.pairwise([*starts, height]):
            total = self._row(image[:, top : top + self.size], network).mul_(fade)
            if shared is not None:
                total[:, : shared.shape[1]] += shared
            shared, total = total[:, next_top - top :].clone(), total[:, : next_top - top]
            yield total.div_(total.sum(0))
            del total  # before the next row is made

    def _row(self, image: Tensor, network: Network) -> Tensor:
        height, width = image.shape[1:]
        tile_width = min(self.size, width)
        fade = _tent(tile_width, image.device)
        starts, total = self._starts(width), None
        for group in itertools.batched(starts, max(_PIXELS_PER_PASS // (height * tile_width), 1)):
            tiles = network(torch.stack([image[..., left : left + tile_width] for left in group]))
            tiles = F.interpolate(tiles.contiguous(), (height, tile_width), mode="bilinear") * fade
            if total is None:
                total = tiles.new_zeros(tiles.shape[1], height, width)
            for tile, left in zip(tiles, group, strict=True):
                total[..., left : left + tile_width] += tile
        assert total is not None
        return total

    def _starts(self, length: int) -> list[int]:
        slack = max(length - self.size, 0)
        gaps = math.ceil(slack / max(int(self.size * (1 - self.overlap)), 1))
        return [slack * index // max(gaps, 1) for index in range(gaps + 1)]


def _tent(length: int, device: torch.device) -> Tensor:
    centres = torch.arange(length, device=device) + 0.5
    return torch.minimum(centres, length - centres)


def _resized(strips: Iterable[Tensor], height: int, size: tuple[int, int]) -> Iterator[Tensor]:
    """Anti-aliased bilinear resizing of a map that arrives in strips of `height` rows in all."""
    step = height / size[0]
    reach = max(step, 1)
    strips = iter(strips)
    held, held_top = next(strips), 0
    for top in range(0, size[0], _BAND_ROWS):
        bottom = min(top + _BAND_ROWS, size[0])
        first = max(int(top * step - reach), 0)
        last = min(math.ceil(bottom * step + reach), height)
        held, held_top = held[:, first - held_top :], first
        while first + held.shape[1] < last:
            held = torch.cat([held, next(strips)], 1)
        centres = (torch.arange(top, bottom, device=held.device) + 0.5) * step - 0.5
        distances = centres[:, None] - torch.arange(first, last, device=held.device)
        weights = (reach - distances.abs()).clamp(min=0)
        band = (weights / weights.sum(1, keepdim=True)) @ held[:, : last - first]
        shrinks = size[1] < band.shape[2]
        yield F.interpolate(
            band[None], (bottom - top, size[1]), mode="bilinear", antialias=shrinks
        )[0]
