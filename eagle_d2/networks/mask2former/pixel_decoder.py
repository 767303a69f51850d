"""The pixel decoder: deformable self-attention over three levels, then one top-down step."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..precision import autocast
from .deformable_sampling import Shapes, sample_levels
from .layers import FeedForward, resize_map, sine_positions, xavier_linear

LEVEL_COUNT = 3
_POINTS = 4  # for each head and level


class DeformableAttention(nn.Module):
    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        samples = heads * LEVEL_COUNT * _POINTS
        self.x_offsets = nn.Linear(channels, samples)
        self.y_offsets = nn.Linear(channels, samples)
        self.weights = nn.Linear(channels, samples)
        self.value = xavier_linear(channels, channels)
        self.output = xavier_linear(channels, channels)

        # At first each head looks along a direction of its own, with equal weights.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = torch.stack([angles.cos(), angles.sin()])
        directions /= directions.abs().amax(0)
        x, y = (directions[..., None] * torch.arange(1, _POINTS + 1).repeat(LEVEL_COUNT)).flatten(1)
        with torch.no_grad():
            for layer, bias in ((self.x_offsets, x), (self.y_offsets, y), (self.weights, 0 * x)):
                layer.weight.zero_()
                layer.bias.copy_(bias)

    def forward(self, tokens: Tensor, positions: Tensor, centres: Tensor, shapes: Shapes) -> Tensor:
        """Tokens are (B, T, channels), and `centres` is from `_cell_centres`."""
        by_head = (self.heads, -1)
        queries = tokens + positions
        # The centres are float32, and so are the sums: 16 bits cannot address a large map.
        x = (centres[0] + self.x_offsets(queries)).unflatten(-1, by_head)
        y = (centres[1] + self.y_offsets(queries)).unflatten(-1, by_head)
        logits = self.weights(queries).unflatten(-1, by_head)
        values = self.value(tokens).unflatten(-1, by_head)
        with autocast(tokens.device):
            sampled = sample_levels(values, shapes, x, y, _short_softmax(logits.to(x.dtype)))
        return self.output(sampled.flatten(2))


class _EncoderLayer(nn.Module):
    def __init__(self, channels: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.attention = DeformableAttention(channels, heads)
        self.norm = nn.LayerNorm(channels)
        self.feed_forward = FeedForward(channels, hidden)

    def forward(self, tokens: Tensor, positions: Tensor, centres: Tensor, shapes: Shapes) -> Tensor:
        attended = self.attention(tokens, positions, centres, shapes)
        return self.feed_forward(self.norm(tokens + attended))


class PixelDecoder(nn.Module):
    def __init__(
        self, in_channels: Sequence[int], channels: int, heads: int, layers: int, hidden: int
    ) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.ModuleList(
            _normed_convolution(count, channels, 1, bias=True) for count in in_channels[:0:-1]
        )
        self.level_codes = nn.Embedding(LEVEL_COUNT, channels)
        self.layers = nn.ModuleList(_EncoderLayer(channels, heads, hidden) for _ in range(layers))
        self.lateral = _normed_convolution(in_channels[0], channels, 1, bias=False)
        self.smooth = _normed_convolution(channels, channels, 3, bias=False)
        self.mask_projection = xavier_linear(channels, channels)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        """From the backbone's four maps, finest first, to four channels-last maps, finest last.

        The first three feed the query decoder, and the last holds the mask features.
        """
        finest, *coarser = features
        maps = [
            project(level).permute(0, 2, 3, 1)
            for project, level in zip(self.projections, coarser[::-1], strict=True)
        ]
        shapes = [(level.shape[1], level.shape[2]) for level in maps]
        tokens = torch.cat([level.flatten(1, 2) for level in maps], 1)
        positions = torch.cat(
            [
                sine_positions(*shape, tokens.shape[-1], tokens.device) + code
                for shape, code in zip(shapes, self.level_codes.weight, strict=True)
            ]
        ).to(tokens.dtype)
        centres = _cell_centres(shapes, self.heads, tokens.device)
        for layer in self.layers:
            tokens = layer(tokens, positions, centres, shapes)
        levels = tokens.split([height * width for height, width in shapes], 1)
        maps = [level.unflatten(1, shape) for level, shape in zip(levels, shapes, strict=True)]

        top_down = resize_map(maps[-1].contiguous(), finest.shape[-2:]).permute(0, 3, 1, 2)
        merged = self.smooth(self.lateral(finest) + top_down).relu()
        return [*maps, self.mask_projection(merged.permute(0, 2, 3, 1))]


def _short_softmax(logits: Tensor) -> Tensor:
    """Torch's CPU softmax is many times slower on rows shorter than a vector register."""
    length = logits.shape[-1]
    padded = nn.functional.pad(logits, (0, -length % 16), value=-math.inf)
    return padded.softmax(-1)[..., :length]


def _normed_convolution(in_channels: int, channels: int, kernel: int, bias: bool) -> nn.Module:
    convolution = nn.Conv2d(in_channels, channels, kernel, padding=kernel // 2, bias=bias)
    nn.init.xavier_uniform_(convolution.weight)
    return nn.Sequential(convolution, nn.GroupNorm(32, channels))


def _cell_centres(shapes: Shapes, heads: int, device: torch.device) -> Tensor:
    """(2, T, heads x levels x points): each token's x and y, in pixels of each sample's level."""

    def centres(length: int) -> Tensor:
        return (torch.arange(length, device=device) + 0.5) / length

    grids = [
        torch.meshgrid(centres(width), centres(height), indexing="xy") for height, width in shapes
    ]
    x, y = torch.cat([torch.stack(grid).flatten(1) for grid in grids], 1)
    by_level = torch.stack([torch.stack([x * width, y * height]) for height, width in shapes], -1)
    return (by_level - 0.5).repeat_interleave(_POINTS, -1).repeat(1, 1, heads)
