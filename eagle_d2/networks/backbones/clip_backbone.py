"""CLIP's image encoder as a backbone."""

import copy

import torch
from torch import Tensor

from ..clip import Clip, ImageEncoding, encode_image
from .amplitude import Styles
from .backbone import LEVELS, Backbone


class ClipBackbone(Backbone):
    """A copy of the encoder, which learns."""

    def __init__(self, *, clip: Clip) -> None:
        visual = clip.model().visual
        super().__init__(visual.image_mean, visual.image_std)
        self.model = copy.deepcopy(visual).requires_grad_(True)
        with torch.no_grad():
            maps = self.encode(torch.zeros(1, 3, 224, 224)).maps
        self.describe(
            LEVELS, [level.shape[1] for level in maps], [224 // level.shape[2] for level in maps]
        )
        self.train()

    def encode(self, images: Tensor) -> ImageEncoding:
        return encode_image(self.model, images, drop_path=0.1)

    def maps(self, images: Tensor, cached: bool, styles: Styles) -> list[Tensor]:
        return self.encode(images).maps
