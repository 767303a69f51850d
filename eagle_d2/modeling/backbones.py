"""The backbones that MODEL.BACKBONE.NAME can name."""

from typing import Any

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone

from eagle_d2.networks import backbones
from eagle_d2.runtime.assembly import backbone_arguments
from eagle_d2.runtime.settings import flatten


class _Registered(backbones.Backbone, Backbone):
    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec | None = None) -> None:
        super().__init__(**backbone_arguments(type(self), flatten(cfg)))

    def output_shape(self) -> dict[str, Any]:
        return {name: ShapeSpec(**level._asdict()) for name, level in self.levels.items()}


@BACKBONE_REGISTRY.register()
class TimmStages(_Registered, backbones.TimmStages):
    """The maps of MODEL.TIMM.STAGES."""


@BACKBONE_REGISTRY.register()
class TimmBackbone(_Registered, backbones.TimmBackbone):
    """Four levels, `res2` to `res5`, of the model of MODEL.TIMM."""


@BACKBONE_REGISTRY.register()
class TwoPaths(_Registered, backbones.TwoPaths):
    """Of MODEL.TIMM, it reads only WEIGHTS."""


@BACKBONE_REGISTRY.register()
class MiT(_Registered, backbones.MiT):
    """Reads MODEL.MIT."""


@BACKBONE_REGISTRY.register()
class ClipBackbone(_Registered, backbones.ClipBackbone):
    """The image encoder of MODEL.PROMPTS.CLIP_MODEL."""
