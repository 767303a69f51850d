"""Networks as plain modules with keyword constructors. They need no Detectron2 and no config."""

from .advised import AdvisedNet
from .daformer import DAFormer
from .deeplab import DeepLabV2
from .dense_clip import DenseCLIP
from .detail_net import DetailNet
from .eagle import EAGLE
from .freeseg import FreeSeg
from .naming import NamingNet
from .network import Network, Outputs
from .open_detail_net import OpenDetailNet
from .prompts import ViewPrompts, Wording
from .taught_net import TaughtNet
from .zero_shot_clip import ZeroShotCLIP

__all__ = [
    "EAGLE",
    "AdvisedNet",
    "DAFormer",
    "DeepLabV2",
    "DenseCLIP",
    "DetailNet",
    "FreeSeg",
    "NamingNet",
    "Network",
    "OpenDetailNet",
    "Outputs",
    "TaughtNet",
    "ViewPrompts",
    "Wording",
    "ZeroShotCLIP",
]
