"""What every backbone offers to heads, to the solver, to weights files and to methods."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .amplitude import AmplitudeTransforms, Styles

LEVELS = ("res2", "res3", "res4", "res5")


class Level(NamedTuple):
    channels: int
    stride: int


class Backbone(nn.Module, ABC):
    """From images (B, 3, H, W), RGB from 0 to 255 and of any size, to maps by name, finest first.

    Images are resized, not padded, to a size that the model takes and divides evenly. So every
    map covers exactly the image, and nothing downstream has to track padding.
    """

    model: Any  # the part that has published weights
    fixed_size: tuple[int, int] | None = None  # the only (height, width) that it can take
    learns_levels = False  # whether new layers, not the published ones, give its maps
    block_channels = 0  # of the last block, where several blocks make up one map

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        """The statistics are of the model's training images, from 0 to 1."""
        super().__init__()
        self.levels: dict[str, Level] = {}
        self.ast: AmplitudeTransforms | None = None
        self.statistics: Tensor
        statistics = 255 * torch.tensor([mean, deviation])[..., None, None]
        self.register_buffer("statistics", statistics, persistent=False)

    @abstractmethod
    def maps(self, images: Tensor, cached: bool, styles: Styles) -> Iterable[Tensor]: ...

    def forward(
        self, images: Tensor, cached: bool = False, styles: Styles | None = None
    ) -> dict[str, Tensor]:
        """`cached` says that these images will recur, so that frozen maps are worth storing."""
        return dict(zip(self.levels, self.maps(images, cached, styles or Styles()), strict=True))

    def output_shape(self) -> dict[str, Level]:
        return self.levels

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.statistics[0]) / self.statistics[1]

    def describe(
        self, names: Sequence[str], channels: Sequence[int], strides: Sequence[float]
    ) -> None:
        self.levels = dict(zip(names, map(Level, channels, map(round, strides)), strict=True))


def backbones_of(module: nn.Module) -> list[Backbone]:
    return [part for part in module.modules() if isinstance(part, Backbone)]
