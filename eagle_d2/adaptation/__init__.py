"""Adaptation methods, one a module. Importing this registers them."""

from .cross_view import CrossView
from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step, build_methods

__all__ = ["ADAPTATION_REGISTRY", "AdaptationMethod", "CrossView", "Step", "build_methods"]
