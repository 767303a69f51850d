"""Parts that the pixel decoder and the query decoder share."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def sine_positions(height: int, width: int, channels: int, device: torch.device) -> Tensor:
    """DETR's normalised position code, (H x W, channels): rows first, then columns."""
    count = channels // 4
    frequencies = 10_000 ** -(torch.arange(count, device=device) / count)

    def code(length: int) -> Tensor:
        steps = torch.arange(1, length + 1, device=device) * (2 * math.pi / length)
        angles = steps[:, None] * frequencies
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)

    return torch.cat(torch.broadcast_tensors(code(height)[:, None], code(width)), -1).flatten(0, 1)


def resize_map(features: Tensor, size: Sequence[int]) -> Tensor:
    resized = F.interpolate(features.permute(0, 3, 1, 2), tuple(size), mode="bilinear")
    return resized.permute(0, 2, 3, 1)


def xavier_linear(in_channels: int, out_channels: int) -> nn.Linear:
    layer = nn.Linear(in_channels, out_channels)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class FeedForward(nn.Module):
    """With its residual connection and the norm after it."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.expand = xavier_linear(channels, hidden)
        self.reduce = xavier_linear(hidden, channels)
        self.norm = nn.LayerNorm(channels)

    def forward(self, tokens: Tensor) -> Tensor:
        # In place on a view, ReLU's backward pass would copy the whole hidden tensor.
        hidden = self.expand(tokens.flatten(0, -2)).relu_()
        return self.norm(tokens + self.reduce(hidden).view_as(tokens))
