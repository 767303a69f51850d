"""The size at which a model looks at a frame."""

from dataclasses import dataclass
from functools import partial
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
        """From (H, W, 3) to (3, h, w). Resized in float32, which ONNX Runtime does alike."""
        image = frame[None].permute(0, 3, 1, 2)
        height, width = self.size(*frame.shape[:2])
        if (height, width) == frame.shape[:2]:
            return image[0]
        resize = partial(F.interpolate, mode="bilinear", antialias=height < len(frame))
        # In parts, so that a huge frame is never held whole in float32.
        parts = [resize(part.float(), (part.shape[2], width)) for part in image.split(1080, 2)]
        return resize(torch.cat(parts, 2), (height, width))[0]
