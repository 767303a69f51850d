"""Training: the trainer and its hooks."""

from .adaptation_hook import CrossViewAdaptationHook
from .run import run
from .testing import evaluate
from .trainer import Trainer

__all__ = ["CrossViewAdaptationHook", "Trainer", "evaluate", "run"]
