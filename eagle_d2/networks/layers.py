"""Convolutional parts of several decoders."""

from collections.abc import Sequence

from torch import Tensor, nn

from .pixel_losses import resized


def convolution_block(
    in_channels: int, channels: int, kernel: int, dilation: int = 1, groups: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    return nn.Sequential(
        nn.Conv2d(in_channels, channels, kernel, 1, padding, dilation, groups, bias=False),
        nn.BatchNorm2d(channels),
        nn.ReLU(inplace=True),
    )


class SemanticFPN(nn.Module):
    """Kirillov et al. 2019: from four levels, finest first, to one map at the finest's size."""

    def __init__(self, in_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(count, channels, 1) for count in in_channels)
        self.smoothing = nn.ModuleList(nn.Conv2d(channels, channels, 3, 1, 1) for _ in in_channels)
        self.ladders = nn.ModuleList(
            nn.Sequential(*(convolution_block(channels, channels, 3) for _ in range(max(level, 1))))
            for level in range(len(in_channels))
        )

    def forward(self, maps: list[Tensor]) -> Tensor:
        top_down = total = None
        for level in reversed(range(len(maps))):
            lateral = self.laterals[level](maps[level])
            top_down = lateral if top_down is None else lateral + resized(top_down, lateral)
            features = self.smoothing[level](top_down)
            for rung, block in enumerate(self.ladders[level].children(), 1):
                features = resized(block(features), maps[max(level - rung, 0)])
            total = features if total is None else total + features
        assert total is not None
        return total
