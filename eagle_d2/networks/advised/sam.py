"""A frozen SAM 2, which outlines what lies at given points. It is no part of any checkpoint."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from ..pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, fetching_weights

_REPOSITORY = "facebook/sam2.1-hiera-tiny"
_SIDE = 512  # half of its own, which is enough for a tile
_POINTS_A_PASS = 16


class Outlines(NamedTuple):
    logits: Tensor  # (M, h, w)
    quality: Tensor  # (M,) the IoU that SAM expects of each


class Sam:
    """Loaded on first need."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @torch.no_grad()
    def outlines(self, image: Tensor, points: Tensor, size: tuple[int, ...]) -> Outlines:
        """Three of each point (P, 2), whose x and y are shares of the image (3, H, W)."""
        model = self._model.to(image.device)
        mean, deviation = image.new_tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])[..., None, None]
        image = (image / 255 - mean) / deviation
        embedded = model.get_image_embeddings(F.interpolate(image[None], _SIDE, mode="bilinear"))
        answers = [
            model(image_embeddings=embedded, input_points=_SIDE * part[None, :, None])
            for part in points.split(_POINTS_A_PASS)
        ]
        logits = torch.cat([answer.pred_masks[0] for answer in answers]).float()
        quality = torch.cat([answer.iou_scores[0] for answer in answers]).float()
        logits = F.interpolate(logits, size, mode="bilinear", antialias=True)
        return Outlines(logits.flatten(0, 1), quality.flatten())

    @cached_property
    def _model(self) -> Any:
        from transformers import Sam2Config, Sam2Model  # takes seconds

        with fetching_weights(_REPOSITORY), torch.inference_mode(False):
            layout: Any = Sam2Config.from_pretrained(_REPOSITORY)
            layout.prompt_encoder_config.image_size = _SIDE
            layout.vision_config.backbone_feature_sizes = [[_SIDE // n] * 2 for n in (4, 8, 16)]
            model = Sam2Model.from_pretrained(_REPOSITORY, config=layout)
        return model.eval().requires_grad_(False)
