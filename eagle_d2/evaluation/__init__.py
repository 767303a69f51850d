"""Scores and pictures of a model's predictions."""

from .evaluator import SegmentationEvaluator
from .report import write_report
from .scores import Scores

__all__ = ["Scores", "SegmentationEvaluator", "write_report"]
