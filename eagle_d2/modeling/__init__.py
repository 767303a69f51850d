"""Networks. Importing this registers the backbones and meta-architectures with Detectron2."""

from .backbone import TimmBackbone, TimmStages
from .meta_arch.detail_net import DetailNet
from .meta_arch.eagle import EAGLE
from .prompts import ViewPrompts
from .segmenter import Outputs, Segmenter

__all__ = [
    "EAGLE",
    "DetailNet",
    "Outputs",
    "Segmenter",
    "TimmBackbone",
    "TimmStages",
    "ViewPrompts",
]
