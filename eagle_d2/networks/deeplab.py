"""DeepLabV2 as adaptation work uses it, with DADA's depth branch as an option."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .backbones import Backbone
from .network import Network, Outputs
from .pixel_losses import cross_entropy

_AUXILIARY_WEIGHT = 0.1


class AtrousClassifier(nn.ModuleList):
    def __init__(self, channels: int, class_count: int, dilations: Sequence[int]) -> None:
        branches = [nn.Conv2d(channels, class_count, 3, 1, rate, rate) for rate in dilations]
        for branch in branches:
            nn.init.normal_(branch.weight, std=0.01)
        super().__init__(branches)

    def forward(self, features: Tensor) -> Tensor:
        return torch.stack([branch(features) for branch in self]).float().sum(0)


class DepthBranch(nn.Module):
    """Predicts inverse depth, and weighs the backbone's features by what it found on the way."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        wide, narrow = max(channels // 4, 1), max(channels // 16, 1)  # 512 and 128 of 2048
        self.encode = nn.Sequential(
            nn.Conv2d(channels, wide, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(wide, wide, 3, 1, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(wide, narrow, 1),
        )
        self.decode = nn.Conv2d(narrow, channels, 1)
        nn.init.ones_(self.decode.bias)  # type: ignore[arg-type]  # so it starts as no change

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encode(features)
        return features * self.decode(encoded).relu(), encoded.float().mean(1, keepdim=True)


class DeepLabV2(Network):
    """If the backbone gives more than one map, the one before the last gets a second head."""

    def __init__(
        self,
        *,
        backbone: Backbone,
        dilations: Sequence[int] = (6, 12, 18, 24),
        depth: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.backbone = backbone
        for module in self.backbone.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(False)  # its statistics may still follow the data
        channels = [shape.channels for shape in self.backbone.output_shape().values()][-2:]
        self.heads = nn.ModuleList(
            AtrousClassifier(count, len(self.classes), dilations) for count in channels
        )
        self.depth = DepthBranch(channels[-1]) if depth else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run_network(self, images: Tensor, view: str) -> Outputs:
        *earlier, features = self.backbone(images).values()
        outputs = {"encoded": features}
        if self.depth is not None:
            features, outputs["inverse_depth"] = self.depth(features)
        if earlier:
            outputs["auxiliary_logits"] = self.heads[0](earlier[-1])
        return outputs | {"features": features, "logits": self.heads[-1](features)}

    def supervised_losses(self, outputs: Outputs, labels: Tensor) -> dict[str, Tensor]:
        losses = super().supervised_losses(outputs, labels)
        if "auxiliary_logits" in outputs:
            auxiliary = cross_entropy(outputs["auxiliary_logits"], labels)
            losses["loss_auxiliary"] = _AUXILIARY_WEIGHT * auxiliary
        return losses
