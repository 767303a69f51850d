"""Image encoders behind one interface, `Backbone`."""

from .amplitude import Styles
from .backbone import Backbone, Level
from .clip_backbone import ClipBackbone
from .mit import MiT
from .timm_models import TimmBackbone, TimmStages
from .two_paths import TwoPaths

__all__ = [
    "Backbone",
    "ClipBackbone",
    "Level",
    "MiT",
    "Styles",
    "TimmBackbone",
    "TimmStages",
    "TwoPaths",
]
