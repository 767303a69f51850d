"""The size at which a model looks at a frame."""

from dataclasses import dataclass
from typing import Self

import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class WorkingScale:
    """Frames of any resolution get one short edge, as each shows about as much ground."""

    short_edge: int  # 0 keeps the frame's size
    longest_edge: int
    factor: float | None = None  # in place of both

    @classmethod
    def from_config(cls, cfg: CfgNode, factor: float | None = None) -> Self:
        return cls(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST, factor)

    def size(self, height: int, width: int) -> tuple[int, int]:
        fitting = self.short_edge / min(height, width) if self.short_edge else 1
        factor = self.factor or min(fitting, self.longest_edge / max(height, width))
        return max(round(height * factor), 1), max(round(width * factor), 1)

    def apply(self, frame: Tensor) -> Tensor:
        """From (H, W, 3) to (3, h, w), keeping the type."""
        image = frame[None].permute(0, 3, 1, 2)
        height, width = self.size(*frame.shape[:2])
        # Torch rounds 8 bits after each axis. Floats do the same here, so that an export agrees.
        for size in ((frame.shape[0], width), (height, width)):
            if size != image.shape[2:]:
                shrinks = height < frame.shape[0]
                image = F.interpolate(image, size, mode="bilinear", antialias=shrinks)
                image = (image + 0.5).floor() if image.is_floating_point() else image
        return image.contiguous(memory_format=torch.channels_last)[0]
