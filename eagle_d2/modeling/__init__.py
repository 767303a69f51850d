"""Networks. Importing this registers the backbones and meta-architectures with Detectron2."""

from .backbone import TimmBackbone, TimmStages
from .meta_arch.daformer import DAFormer
from .meta_arch.deeplab import DeepLabV2
from .meta_arch.dense_clip import DenseCLIP
from .meta_arch.detail_net import DetailNet
from .meta_arch.eagle import EAGLE
from .meta_arch.freeseg import FreeSeg
from .meta_arch.open_detail_net import OpenDetailNet
from .meta_arch.zero_shot_clip import ZeroShotCLIP
from .mit import MiT
from .prompts import ViewPrompts
from .segmenter import Outputs, Segmenter

__all__ = [
    "EAGLE",
    "DAFormer",
    "DeepLabV2",
    "DenseCLIP",
    "DetailNet",
    "FreeSeg",
    "MiT",
    "OpenDetailNet",
    "Outputs",
    "Segmenter",
    "TimmBackbone",
    "TimmStages",
    "ViewPrompts",
    "ZeroShotCLIP",
]
