"""SegFormer's Mix Transformer, DAFormer's encoder, from `transformers`."""

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from eagle_d2.errors import InputError

from .backbone import LEVELS
from .pretrained import fetching_weights, resized_to_fit

DEPTHS = {
    "b0": (2, 2, 2, 2),
    "b1": (2, 2, 2, 2),
    "b2": (3, 4, 6, 3),
    "b3": (3, 4, 18, 3),
    "b4": (3, 8, 27, 3),
    "b5": (3, 6, 40, 3),
}


@BACKBONE_REGISTRY.register()
class MiT(Backbone):
    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec | None = None) -> None:
        super().__init__()
        try:
            from transformers import SegformerConfig, SegformerModel
        except ImportError as error:
            raise InputError("The MiT backbone needs the package transformers.") from error
        size, weights = cfg.MODEL.MIT.SIZE, cfg.MODEL.MIT.WEIGHTS
        widths = [32, 64, 160, 256] if size == "b0" else [64, 128, 320, 512]
        layout = SegformerConfig(depths=list(DEPTHS[size]), hidden_sizes=widths)
        if weights == "random":
            self.model = SegformerModel(layout)
        else:
            origin = f"nvidia/mit-{size}" if weights == "pretrained" else weights
            with fetching_weights(f"nvidia/mit-{size}", "MODEL.MIT.WEIGHTS", "folder"):
                self.model = SegformerModel.from_pretrained(origin, config=layout)
        self._out_features = list(LEVELS)
        self._out_feature_channels = dict(zip(LEVELS, widths, strict=True))
        self._out_feature_strides = dict(zip(LEVELS, (4, 8, 16, 32), strict=True))
        statistics = 255 * torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])
        self.statistics: Tensor
        self.register_buffer("statistics", statistics[..., None, None], persistent=False)
        self.train()

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.statistics[0]) / self.statistics[1]

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = resized_to_fit(self.normalise(images), 32)
        maps = self.model(images, output_hidden_states=True).hidden_states
        return dict(zip(LEVELS, maps, strict=True))
