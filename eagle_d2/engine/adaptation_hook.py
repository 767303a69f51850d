"""Adaptation methods on Detectron2's training loop, in our trainer and in its own."""

from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils.events import get_event_storage
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from eagle_d2.adaptation import Step, build_methods
from eagle_d2.data import Batch
from eagle_d2.errors import InputError
from eagle_d2.modeling import Segmenter

from .feed import Feeds
from .objective import Objective
from .preflight import check_micro_batch


class MethodsHook(HookBase):
    """Builds the methods of a config and their streams, and drives their life cycle.

    It must come before any hook that saves a checkpoint, which then holds their latest update.
    """

    def __init__(self, cfg: CfgNode, model: Segmenter) -> None:
        check_micro_batch(cfg, model)
        self.cfg, self.model, self.methods = cfg, model, build_methods(cfg)
        self.feeds = Feeds(cfg, model.device, adapts=bool(self.methods))
        self.objective = Objective(model, self.methods, cfg.SOLVER.MAX_ITER).to(model.device)

    def before_train(self) -> None:
        for method in self.methods.values():
            source, target = self.feeds.streams
            method.prepare(self.model, source, target)

    def before_step(self) -> None:
        streams, progress = self.feeds.streams, self.objective.progress(self.trainer.iter)
        samplers = [stream.sampler for stream in streams]
        for method in self.methods.values():
            source, target = streams
            method.before_step(self.model, source, target, progress)
        if samplers != [stream.sampler for stream in streams]:
            self.feeds.close()  # their workers have drawn ahead

    def after_step(self) -> None:
        for method in self.methods.values():
            method.after_step(self.model)

    def after_train(self) -> None:
        self.feeds.close()

    def target_batch(self, number: int) -> Batch | None:
        """None in a step in which no method reads it."""
        feed, wanted = (
            self.feeds.target,
            self.objective.reads_target(self.objective.progress(number)),
        )
        return feed.batch(number) if feed is not None and wanted else None

    def step(self, number: int, source: Batch | None, target: Batch | None) -> Step:
        period, caching = self.cfg.MODEL.PROMPTS.SWAP_PERIOD, self.cfg.MODEL.TIMM.CACHE_FEATURES
        feeds = self.feeds
        return Step(
            self.model,
            source,
            target,
            self.objective.progress(number),
            swap_view=bool(period) and (number + 1) % period == 0,
            source_recurs=caching and feeds.source.stream.recurs,
            target_recurs=caching and feeds.target is not None and feeds.target.stream.recurs,
        )


class CrossViewAdaptationHook(MethodsHook):
    """Makes a trainer of Detectron2's adapt: the model's losses gain those of ADAPTATION.METHODS.

    If the config names no method, that is the cross-view loss. The trainer's loader gives the
    labelled batch, and the hook draws the crops of DATASETS.TARGET. It may come anywhere among the
    hooks, and its state is saved with the trainer's.
    """

    def __init__(self, cfg: CfgNode, model: nn.Module) -> None:
        network = model.module if isinstance(model, DistributedDataParallel) else model
        if not isinstance(network, Segmenter) or not cfg.DATASETS.TARGET:
            raise InputError("CrossViewAdaptationHook needs a Segmenter, and DATASETS.TARGET.")
        cfg = cfg.clone()
        cfg.merge_from_list(["ADAPTATION.METHODS", cfg.ADAPTATION.METHODS or ("CrossView",)])
        super().__init__(cfg, network)
        has_helpers = any(hasattr(part, "learning_rate") for part in self.objective.modules())
        if has_helpers or [*self.objective.methods.parameters()] or self.objective.restarts()[1:]:
            raise self._needs_our_trainer("optimisers or schedules of its own")
        self._ran = self._updated = False

    def before_train(self) -> None:
        super().before_train()
        # A function, unlike a bound method, is not copied when a teacher copies the model.
        self.model.objective = lambda source: self._losses(source)

    def before_step(self) -> None:
        super().before_step()
        self._ran = self._updated = False
        if self.feeds.source.stream.sampler or self.feeds.source.stream.depth_files:
            raise self._needs_our_trainer("to draw the labelled crops itself")

    def after_step(self) -> None:
        if not self._ran:
            raise InputError(
                "This trainer never called the model, so CrossViewAdaptationHook added no loss. "
                "eagle_d2.Trainer needs no hook: set ADAPTATION.METHODS."
            )
        if not self._updated:
            super().after_step()
        self._updated = True

    def after_train(self) -> None:
        super().after_train()
        self.model.objective = None

    def state_dict(self) -> dict[str, Any]:
        if self._ran:
            self.after_step()  # a checkpointer may come before this hook
        return {"methods": self.objective.methods.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.objective.methods.load_state_dict(state["methods"])

    def _losses(self, source: Batch) -> dict[str, Tensor]:
        step = self.step(self.trainer.iter, source, self.target_batch(self.trainer.iter))
        step.source_recurs, self._ran = False, True  # the loader's crops are not of the pool
        scalars = self.objective(step)
        losses = {name: value for name, value in scalars.items() if name.startswith("loss_")}
        # The trainer would add up all that it gets.
        get_event_storage().put_scalars(**{name: scalars[name] for name in scalars.keys() - losses})
        return losses

    def _needs_our_trainer(self, need: str) -> InputError:
        return InputError(
            f"Training with {', '.join(self.methods)} needs {need}, which Detectron2's trainers "
            "do not offer. Use eagle_d2.Trainer."
        )
