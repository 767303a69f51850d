"""Scores and pictures of a model's predictions. Only `SegmentationEvaluator` needs Detectron2."""

from typing import TYPE_CHECKING, Any

from eagle_d2.classes.scores import Scores

from .report import Section, write_report

if TYPE_CHECKING:
    from .evaluator import SegmentationEvaluator

__all__ = ["Scores", "Section", "SegmentationEvaluator", "write_report"]


def __getattr__(name: str) -> Any:
    if name != "SegmentationEvaluator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .evaluator import SegmentationEvaluator

    return SegmentationEvaluator
