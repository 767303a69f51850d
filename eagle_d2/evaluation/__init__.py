"""Scores and pictures of a model's predictions."""

from .evaluator import SegmentationEvaluator
from .scores import Scores

__all__ = ["Scores", "SegmentationEvaluator"]
