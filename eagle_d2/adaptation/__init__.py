"""Adaptation methods, one a module. Importing this registers them."""

from .cross_view import CrossView
from .distillation import Distillation
from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step, build_methods
from .self_training import SelfTraining

__all__ = [
    "ADAPTATION_REGISTRY",
    "AdaptationMethod",
    "CrossView",
    "Distillation",
    "SelfTraining",
    "Step",
    "build_methods",
]
