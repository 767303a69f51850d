"""The networks as Detectron2 builds them from a config. Importing this registers them."""

from .backbones import ClipBackbone, MiT, TimmBackbone, TimmStages
from .meta_arch import (
    EAGLE,
    AdvisedNet,
    DAFormer,
    DeepLabV2,
    DenseCLIP,
    DetailNet,
    FreeSeg,
    NamingNet,
    OpenDetailNet,
    ZeroShotCLIP,
)
from .segmenter import Segmenter
from .stock_backbones import build_backbone
from .weights_url import WeightsHandler

__all__ = [
    "EAGLE",
    "AdvisedNet",
    "ClipBackbone",
    "DAFormer",
    "DeepLabV2",
    "DenseCLIP",
    "DetailNet",
    "FreeSeg",
    "MiT",
    "NamingNet",
    "OpenDetailNet",
    "Segmenter",
    "TimmBackbone",
    "TimmStages",
    "WeightsHandler",
    "ZeroShotCLIP",
    "build_backbone",
]
