"""Hooks that save checkpoints."""

import statistics
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm

from eagle_d2.errors import InputError
from eagle_d2.runtime.checkpoint_format import BEST_NAME, FINAL_NAME, read_checkpoint
from eagle_d2.runtime.settings import flatten

from .resuming import scoring_settings
from .testing import Evaluation

_KEPT_CHECKPOINTS = 2


class CheckpointHook(HookBase):
    """Saves every `period` steps, on a stop and at the end. Keeps the two newest periodic files."""

    def __init__(self, directory: Path, period: int) -> None:
        self.directory, self.period = directory, period

    def after_step(self) -> None:
        steps_done = self.trainer.iter + 1
        final = steps_done == self.trainer.max_iter
        due = final or self.trainer.stopping or steps_done % self.period == 0
        if not (due and comm.is_main_process()):
            return
        name = FINAL_NAME if final else f"model_{self.trainer.iter:07d}.pth"
        self.trainer.save(self.directory / name)
        self.trainer.checkpointer.tag_last_checkpoint(name)
        # Files of later steps are damaged ones that a resume passed over; they do not count.
        earlier = sorted(
            path for path in self.directory.glob("model_[0-9]*.pth") if path.name <= name
        )
        for path in earlier[:-_KEPT_CHECKPOINTS]:
            path.unlink()


class BestCheckpoint:
    """Which scoring of a run was its best, by the mean of the test sets' strict mIoU.

    Unlike Detectron2's `BestCheckpointer`, it remembers that over a resume.
    """

    def __init__(self, cfg: CfgNode) -> None:
        self.cfg, self.path = cfg, Path(cfg.OUTPUT_DIR) / BEST_NAME
        self.record: dict[str, Any] | None = None

    def resume(self) -> None:
        """A score counts only if it was taken as the coming ones will be."""
        try:
            content = read_checkpoint(self.path)
        except InputError:  # none yet, or damaged
            return
        before = flatten(yaml.safe_load(content["config"]))
        if scoring_settings(before) == scoring_settings(flatten(self.cfg)):
            self.record = content.get("training", {}).get("best")

    def is_beaten_by(self, evaluation: Evaluation, steps_done: int) -> bool:
        """If so, `record` is now of that evaluation."""
        means = [evaluator.scores.mean_iou() for evaluator in evaluation.evaluators.values()]
        score = statistics.fmean(means)
        if not score > (self.record["mIoU"] if self.record else -1):  # also if it is NaN
            return False
        names = list(evaluation.evaluators)
        self.record = {
            "file": BEST_NAME,
            "steps": steps_done,
            "mIoU": score,
            "chosen_on": names,
            "note": f"{BEST_NAME}, after {steps_done} steps, has {score:.1f} mIoU. It was chosen "
            f"on {', '.join(names)}, so its score there is optimistic.",
        }
        return True
