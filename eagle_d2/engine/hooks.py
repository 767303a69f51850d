"""Hooks for Detectron2's training loop."""

from collections.abc import Iterable
from pathlib import Path

from detectron2.engine import HookBase
from detectron2.utils import comm

from eagle_d2.adaptation import AdaptationMethod
from eagle_d2.data import CropStream
from eagle_d2.modeling import Segmenter
from eagle_d2.runtime.checkpoint_format import FINAL_NAME

_KEPT_CHECKPOINTS = 2


class CrossViewAdaptationHook(HookBase):
    """Drives the life cycle of adaptation methods.

    Register it before any hook that saves a checkpoint, so that what is saved includes the
    methods' update for that step.
    """

    def __init__(
        self,
        model: Segmenter,
        methods: Iterable[AdaptationMethod],
        source: CropStream,
        target: CropStream,
    ) -> None:
        self.model, self.methods = model, list(methods)
        self.source, self.target = source, target

    def before_train(self) -> None:
        for method in self.methods:
            method.prepare(self.model, self.source, self.target)

    def before_step(self) -> None:
        for method in self.methods:
            method.before_step(self.model, self.source, self.target, self.trainer.progress)

    def after_step(self) -> None:
        for method in self.methods:
            method.after_step(self.model)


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
        # Files of later steps are damaged ones that a resume passed over; they do not count.
        earlier = sorted(
            path for path in self.directory.glob("model_[0-9]*.pth") if path.name <= name
        )
        for path in earlier[:-_KEPT_CHECKPOINTS]:
            path.unlink()
