"""Two faults of Detectron2 0.6 that none of its extension points reaches. Importing mends them.

Each mend only turns a crash into what was meant, so other projects in the process are unaffected.
"""

from typing import Any

import numpy as np
from detectron2.engine import AMPTrainer, SimpleTrainer
from detectron2.evaluation import sem_seg_evaluation
from detectron2.utils.file_io import PathManager


class _NumPyWithAliases:
    """`SemSegEvaluator` uses `np.int` and `np.float`, which NumPy has removed."""

    int, float = int, float

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


_step_on_a_gpu = AMPTrainer.run_step


def _step_on_any_device(trainer: AMPTrainer) -> None:
    """`AMPTrainer` asserts a GPU. Our networks pick their own precision on every device."""
    on_gpu = next(trainer.model.parameters()).is_cuda
    (_step_on_a_gpu if on_gpu else SimpleTrainer.run_step)(trainer)


sem_seg_evaluation.np = _NumPyWithAliases()
AMPTrainer.run_step = _step_on_any_device
PathManager.set_logging(False)  # iopath's telemetry would log a harmless traceback
