"""The training step and its state, on Detectron2's loop."""

import itertools
import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from detectron2.config import CfgNode
from detectron2.engine import HookBase, TrainerBase, default_writers, hooks
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.events import EventStorage, get_event_storage
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from eagle_d2.adaptation import AdaptationMethod, Step, build_methods
from eagle_d2.checkpoint import read_newest_checkpoint, save_checkpoint
from eagle_d2.config import flatten
from eagle_d2.data import Batch, CropStream
from eagle_d2.distributed import mean_over_processes
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.model_zoo import read_weights
from eagle_d2.modeling import Segmenter, TimmStages

from .hooks import CheckpointHook, CrossViewAdaptationHook
from .solver import build_optimizer, set_learning_rate
from .testing import Evaluation, evaluate

logger = logging.getLogger(__name__)

_LOG_PERIOD = 20
# These do not change what is trained, so they may differ when a run is resumed.
_FREE_ON_RESUME = (
    "OUTPUT_DIR",
    "CUDNN_BENCHMARK",
    "MODEL.DEVICE",
    "MODEL.WEIGHTS",
    "DATALOADER.",
    "DATASETS.TEST",
    "INPUT.MIN_SIZE_TEST",
    "INPUT.MAX_SIZE_TEST",
    "SOLVER.CHECKPOINT_PERIOD",
    "SOLVER.MICRO_BATCH",
    "TEST.",
)


class Objective(nn.Module):
    """All losses of a step in one forward call, which is what DDP needs to see."""

    def __init__(self, model: Segmenter, methods: dict[str, AdaptationMethod]) -> None:
        super().__init__()
        self.model = model
        self.methods = nn.ModuleDict(methods)
        self._methods = list(methods.values())

    def forward(self, step: Step) -> dict[str, Tensor]:
        scalars = {}
        if step.labelled is not None:
            scalars = self.model.supervised_losses(step.source_outputs, step.source.labels)
        for method in self._methods:
            scalars |= method.losses(step)
        return {
            name: value if name.startswith("loss_") else value.detach()
            for name, value in scalars.items()
        }


class Trainer(TrainerBase):
    """Use as Detectron2's `DefaultTrainer`: `resume_or_load`, then `train`."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        if cfg.SOLVER.IMS_PER_BATCH % comm.get_world_size():
            raise InputError(
                f"SOLVER.IMS_PER_BATCH is {cfg.SOLVER.IMS_PER_BATCH}, which "
                f"{comm.get_world_size()} processes cannot share equally."
            )
        self.cfg, self.directory = cfg, Path(cfg.OUTPUT_DIR)
        self.max_iter = cfg.SOLVER.MAX_ITER
        self._evaluation: Evaluation | None = None
        torch.manual_seed(cfg.SEED)
        self.methods = build_methods(cfg)
        self.source = CropStream.source(cfg)
        self.target = CropStream.target(cfg) if self.methods else None

        self.model: Segmenter = build_model(cfg)
        for module in self.model.modules():
            if isinstance(module, TimmStages):
                module.cache.in_training = cfg.MODEL.TIMM.CACHE_FEATURES
        device = self.model.device
        self.objective = Objective(self.model, self.methods).to(device)
        self.optimizer = build_optimizer(cfg, self.objective)
        self.scaler = torch.GradScaler(
            device.type, enabled=self.model.compute_dtype == torch.float16
        )
        self._synchronised: nn.Module = self.objective
        if comm.get_world_size() > 1:
            self._synchronised = DistributedDataParallel(self.objective, broadcast_buffers=False)
        self.register_hooks(self.build_hooks())

    def build_hooks(self) -> list[HookBase]:
        cfg = self.cfg
        built = [hooks.IterationTimer()]
        if self.target is not None:
            built.append(
                CrossViewAdaptationHook(self.model, self.methods.values(), self.source, self.target)
            )
        built.append(CheckpointHook(self.directory, cfg.SOLVER.CHECKPOINT_PERIOD))
        if cfg.DATASETS.TEST:
            built.append(hooks.EvalHook(cfg.TEST.EVAL_PERIOD, self.test))
        if comm.is_main_process():
            self.directory.mkdir(parents=True, exist_ok=True)
            writers = default_writers(str(self.directory), self.max_iter)
            built.append(hooks.PeriodicWriter(writers, _LOG_PERIOD))
        return built

    def resume_or_load(self, resume: bool = True) -> None:
        """Continue from OUTPUT_DIR's newest checkpoint, or else start from MODEL.WEIGHTS."""
        checkpoint = read_newest_checkpoint(self.directory) if resume else None
        if checkpoint is None:
            logger.info("Starting a new run in %s", self.directory)
            if self.cfg.MODEL.WEIGHTS:
                read_weights(self.cfg.MODEL.WEIGHTS).load_into(self.model, fine_tune=True)
            return
        before, now = flatten(yaml.safe_load(checkpoint["config"])), flatten(self.cfg)
        changes = [
            f"{key} was {before[key]!r} and is now {now[key]!r}"
            for key in sorted(before.keys() & now.keys())
            if before[key] != now[key] and not key.startswith(_FREE_ON_RESUME)
        ]
        if changes:
            raise InputError(
                f"The run in {self.directory} had other settings:{bullet_list(changes)}\n"
                "To go on from its weights with new ones, set MODEL.WEIGHTS and a new OUTPUT_DIR."
            )
        training = checkpoint["training"]
        self.model.load_state_dict(checkpoint["model"])
        self.objective.methods.load_state_dict(training["methods"])
        self.optimizer.load_state_dict(training["optimizer"])
        if training["scaler"]:
            self.scaler.load_state_dict(training["scaler"])
        self.start_iter = training["steps_done"]

    def save(self, path: Path) -> None:
        """The schedule, data position and random state all follow from the step number."""
        training = {
            "steps_done": self.iter + 1,
            "methods": self.objective.methods.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }
        save_checkpoint(path, self.cfg, self.model, training)

    def train(self) -> dict[str, Any]:
        """Train to SOLVER.MAX_ITER, and return the final scores."""
        self.iter = self.start_iter
        self.objective.train()
        # TrainerBase.train would log a traceback for an InputError, and evaluate after one.
        with EventStorage(self.start_iter) as self.storage:
            self.before_train()
            self._batches = zip(*map(self._draw_batches, (self.source, self.target)), strict=True)
            while self.iter < self.max_iter:
                self.before_step()
                self.run_step()
                self.after_step()
                self.iter += 1
            del self._batches  # stops the workers
            self.after_train()
            if self._evaluation is None:  # no test sets
                self.test()
        assert self._evaluation is not None
        self._evaluation.write_report(self.directory)
        return self._evaluation.scores

    def test(self) -> dict[str, Any]:
        steps_done = min(self.iter + 1, self.max_iter)
        weights = f"the student after {steps_done} steps"
        self._evaluation = evaluate(self.cfg, self.model, self.directory, weights)
        for name, evaluator in self._evaluation.evaluators.items():
            if evaluator.sheet is not None:
                self.storage.put_image(name, np.array(evaluator.sheet).transpose(2, 0, 1))
        return self._evaluation.scores

    def run_step(self) -> None:
        started = time.perf_counter()
        source, target = next(self._batches)
        self.storage.put_scalar("data_time", time.perf_counter() - started)
        self.optimise(source, target)

    def optimise(self, source: Batch | None, target: Batch | None) -> None:
        """One update of the weights, from batches that are on the model's device."""
        seeds = np.random.SeedSequence([self.cfg.SEED, self.iter, comm.get_rank()])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        rate = set_learning_rate(self.cfg, self.optimizer, self.iter)
        get_event_storage().put_scalar("lr", rate, smoothing_hint=False)

        period = self.cfg.MODEL.PROMPTS.SWAP_PERIOD
        swap_view = bool(period) and (self.iter + 1) % period == 0
        step = Step(self.model, source, target, (self.iter + 1) / self.max_iter, swap_view)
        scalars = self._synchronised(step)
        total = sum(value for name, value in scalars.items() if name.startswith("loss_"))
        self.scaler.scale(total).backward()
        self.scaler.unscale_(self.optimizer)
        limit = self.cfg.SOLVER.MAX_GRADIENT_NORM or math.inf
        norm = nn.utils.clip_grad_norm_(self.objective.parameters(), limit, foreach=True)
        # In float16 an overflow is routine: the scaler skips that step and lowers its scale.
        checked = {} if self.scaler.is_enabled() else {"gradient_norm": norm}
        self._record(scalars | {"total_loss": total} | checked)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def _draw_batches(self, stream: CropStream | None) -> Iterator[Batch | None]:
        if stream is None or not stream.frames:
            return itertools.repeat(None)
        batches = stream.batches(self.cfg.SOLVER.IMS_PER_BATCH, self.start_iter)
        return (batch.to(self.model.device) for batch in batches)

    def _record(self, scalars: dict[str, Tensor]) -> None:
        """Log the step's scalars, and stop before one that is not finite reaches the weights."""
        values = mean_over_processes(torch.stack([value.float() for value in scalars.values()]))
        by_name = dict(zip(scalars, values.tolist(), strict=True))
        if spoiled := [name for name, value in by_name.items() if not math.isfinite(value)]:
            raise InputError(
                f"Step {self.iter}: {', '.join(spoiled)} not finite. Checkpoints are unharmed. "
                "Try a lower SOLVER.BASE_LR, or SOLVER.AMP.ENABLED False."
            )
        get_event_storage().put_scalars(**by_name)
