"""Scores and pictures of a model's predictions."""

from eagle_d2.classes.scores import Scores

from .evaluator import SegmentationEvaluator
from .report import write_report

__all__ = ["Scores", "SegmentationEvaluator", "write_report"]
