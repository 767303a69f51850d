"""Training: the trainer, its hooks and its checkpoints."""

from .checkpoint import load_weights
from .hooks import CrossViewAdaptationHook
from .run import run
from .testing import evaluate
from .trainer import Trainer

__all__ = ["CrossViewAdaptationHook", "Trainer", "evaluate", "load_weights", "run"]
