"""DAFormer's network (Hoyer et al. 2022): context-aware fusion of any encoder's levels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .backbones import Backbone
from .layers import convolution_block
from .network import Network, Outputs
from .pixel_losses import resized


class DAFormer(Network):
    def __init__(
        self,
        *,
        backbone: Backbone,
        hidden_dim: int = 256,
        dilations: Sequence[int] = (6, 12, 18),
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.backbone, width = backbone, hidden_dim
        self.projections = nn.ModuleList(
            nn.Conv2d(shape.channels, width, 1) for shape in self.backbone.output_shape().values()
        )
        stacked = width * len(self.projections)
        self.branches = nn.ModuleList([convolution_block(stacked, width, 1)])
        self.branches.extend(
            nn.Sequential(
                convolution_block(stacked, stacked, 3, rate, groups=stacked),
                convolution_block(stacked, width, 1),
            )
            for rate in dilations
        )
        self.fuse = convolution_block(width * len(self.branches), width, 3)
        self.classifier = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(width, len(self.classes), 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run_network(self, images: Tensor, view: str) -> Outputs:
        maps = list(self.backbone(images).values())
        levels = zip(self.projections, maps, strict=True)
        stacked = torch.cat([resized(project(level), maps[0]) for project, level in levels], 1)
        features = self.fuse(torch.cat([branch(stacked) for branch in self.branches], 1))
        return {"encoded": maps[-1], "features": features, "logits": self.classifier(features)}
