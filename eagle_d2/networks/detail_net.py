"""A light per-pixel network: the backbone says what, and a detail branch says exactly where."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbones import Backbone
from .network import Network, Outputs
from .pixel_losses import balanced_cross_entropy_and_dice

_CELLS = 4  # along each side of a cell of the backbone's finest map


class DetailBranch(nn.Module):
    """Corrections to the logits on a finer grid, from the image and from each cell's features."""

    def __init__(self, hidden_channels: int, channels: int, class_count: int) -> None:
        super().__init__()
        self.from_image = nn.Sequential(
            nn.Conv2d(3, channels, 4, 2, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, 1, 1, bias=False),
            nn.BatchNorm2d(channels),
        )
        self.smooth = nn.Conv2d(hidden_channels, channels, 1)
        # A cell's features know where in the cell a small object lies.
        self.within_cell = nn.Conv2d(hidden_channels, channels * _CELLS**2, 1)
        self.classifier = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, 1, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, class_count, 1),
        )

    def forward(self, images: Tensor, hidden: Tensor) -> Tensor:
        size = [2 * _CELLS * length for length in hidden.shape[-2:]]
        images = images.contiguous(memory_format=torch.channels_last)
        images = F.interpolate(images, size, mode="bilinear", antialias=size[0] < images.shape[2])
        features = F.pixel_shuffle(self.within_cell(hidden), _CELLS)
        features = features + _enlarged(self.smooth(hidden)) + self.from_image(images)
        return self.classifier(features)


class ContextBlock(nn.Sequential):
    """Lets each cell hear its neighbours, so that one region gets one class."""

    def __init__(self, channels: int) -> None:
        narrow = max(3 * channels // 8, 1)
        super().__init__(
            nn.GELU(),
            nn.Conv2d(channels, narrow, 1),
            nn.GELU(),
            nn.Conv2d(narrow, narrow, 3, 1, 1),
            nn.GELU(),
            nn.Conv2d(narrow, channels, 1),
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class DetailNet(Network):
    def __init__(
        self,
        *,
        backbone: Backbone,
        hidden_dim: int = 256,
        detail_dim: int = 32,
        context_blocks: int = 0,
        dropout: float = 0,
        class_balance: float = 0.15,
        dice_weight: float = 1,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.dropout, self.class_balance, self.dice_weight = dropout, class_balance, dice_weight
        self.backbone = backbone
        self.projections = nn.ModuleList(
            nn.Conv2d(shape.channels, hidden_dim, 1)
            for shape in self.backbone.output_shape().values()
        )
        self.context = nn.Sequential(*(ContextBlock(hidden_dim) for _ in range(context_blocks)))
        self.classifier = nn.Conv2d(hidden_dim, len(self.classes), 1)
        self.detail = None
        if detail_dim:
            self.detail = DetailBranch(hidden_dim, detail_dim, len(self.classes))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run_network(self, images: Tensor, view: str) -> Outputs:
        maps = list(self.backbone(images).values())
        *finer, hidden = (
            project(F.dropout2d(level, self.dropout, self.training))
            for project, level in zip(self.projections, maps, strict=True)
        )
        for level in reversed(finer):
            hidden = level + F.interpolate(hidden, level.shape[-2:], mode="bilinear")
        hidden = F.gelu(self.context(hidden))
        logits = _enlarged(self.classifier(hidden).float().contiguous())
        if self.detail is not None:
            logits = logits + self.detail(self.backbone.normalise(images), hidden)
        return {"encoded": maps[-1], "features": hidden, "logits": logits}

    def supervised_losses(self, outputs: Outputs, labels: Tensor) -> dict[str, Tensor]:
        cross_entropy, dice = balanced_cross_entropy_and_dice(
            outputs["logits"], labels, self.class_balance
        )
        return {"loss_class": cross_entropy, "loss_dice": self.dice_weight * dice}


def _enlarged(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=_CELLS, mode="bilinear")
