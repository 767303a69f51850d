"""Segmenting a user's own images and videos."""

from .predictor import Predictor

__all__ = ["Predictor"]
