"""Training: the trainer and its hooks."""

from .hooks import CrossViewAdaptationHook
from .run import run
from .testing import evaluate
from .trainer import Trainer

__all__ = ["CrossViewAdaptationHook", "Trainer", "evaluate", "run"]
