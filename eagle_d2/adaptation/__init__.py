"""Adaptation methods, one a module. Importing this registers them."""

from .advent import AdvEnt
from .ast import AST
from .bimal import BiMaL
from .clip_naming import ClipNaming
from .cross_view import CrossView
from .crovia import CROVIA
from .dada import DADA
from .daformer import DAFormerTraining
from .distillation import Distillation
from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step, build_methods
from .mic import MIC
from .proda import ProDA
from .region_cross_view import RegionCrossView
from .sac import SAC
from .self_training import SelfTraining
from .target_statistics import TargetStatistics

__all__ = [
    "ADAPTATION_REGISTRY",
    "AST",
    "CROVIA",
    "DADA",
    "MIC",
    "SAC",
    "AdaptationMethod",
    "AdvEnt",
    "BiMaL",
    "ClipNaming",
    "CrossView",
    "DAFormerTraining",
    "Distillation",
    "ProDA",
    "RegionCrossView",
    "SelfTraining",
    "Step",
    "TargetStatistics",
    "build_methods",
]
