"""The training step and its state, on Detectron2's loop."""

import logging
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase, TrainerBase, default_writers, hooks
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.events import EventStorage, get_event_storage
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from eagle_d2.adaptation import Step, build_methods
from eagle_d2.checkpoint import read_newest_checkpoint, save_checkpoint
from eagle_d2.data import Batch, CropStream
from eagle_d2.distributed import gather_rows
from eagle_d2.errors import InputError, Stopped
from eagle_d2.modeling import Segmenter
from eagle_d2.runtime import read_weights
from eagle_d2.storage import remove_partial_files

from .feed import Feed
from .hooks import CheckpointHook, CrossViewAdaptationHook
from .objective import Objective
from .preflight import check_micro_batch, check_resumable
from .solver import Solver
from .stopping import StopRequest
from .testing import Evaluation, evaluate

logger = logging.getLogger(__name__)

_LOG_PERIOD = 20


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
        self._stop, self._stop_signal = StopRequest(), 0  # of this process, and of any
        torch.manual_seed(cfg.SEED)
        self.model: Segmenter = build_model(cfg)  # first, so that no method changes its start
        self.model.check_input_size(tuple(cfg.INPUT.CROP.SIZE), "INPUT.CROP.SIZE")
        self.model.check_input_size((cfg.TEST.TILE_SIZE,) * 2, "TEST.TILE_SIZE")
        check_micro_batch(cfg, self.model)
        self.methods = build_methods(cfg)
        self.source = CropStream.source(cfg)
        self.target = CropStream.target(cfg) if self.methods else None

        device = self.model.device
        self._feeds = [
            Feed(stream, cfg.SOLVER.IMS_PER_BATCH, device)
            for stream in (self.source, self.target)
            if stream is not None
        ]
        self._frame_counts = [len(feed.stream.frames) for feed in self._feeds]
        self.objective = Objective(self.model, self.methods, self.max_iter).to(device)
        scaler = torch.GradScaler(device.type, enabled=self.model.compute_dtype == torch.float16)
        self.solver = Solver(cfg, self.objective, scaler, self.objective.restarts())
        self._synchronised: nn.Module = self.objective
        if comm.get_world_size() > 1:
            # Each stage trains only some of the parameters.
            self._synchronised = DistributedDataParallel(
                self.objective, broadcast_buffers=False, find_unused_parameters=True
            )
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

    @property
    def progress(self) -> float:
        return self.objective.progress(self.iter)

    @property
    def stopping(self) -> bool:
        return bool(self._stop_signal)

    def resume_or_load(self, resume: bool = True) -> None:
        """Continue from OUTPUT_DIR's newest checkpoint, or else start from MODEL.WEIGHTS."""
        if resume and comm.is_main_process():
            remove_partial_files(self.directory)
        checkpoint = read_newest_checkpoint(self.directory) if resume else None
        if checkpoint is None:
            logger.info("Starting a new run in %s", self.directory)
            if self.cfg.MODEL.WEIGHTS:
                read_weights(self.cfg.MODEL.WEIGHTS).load_into(self.model, fine_tune=True)
            return
        training = checkpoint["training"]
        check_resumable(self.cfg, checkpoint["config"], training["frames"], self._frame_counts)
        self.model.load_state_dict(checkpoint["model"])
        self.objective.methods.load_state_dict(training["methods"])
        self.solver.load_state_dict(training["solver"])
        self.start_iter = training["steps_done"]

    def save(self, path: Path) -> None:
        """The schedule, data position and random state all follow from the step number."""
        training = {
            "steps_done": self.iter + 1,
            "frames": self._frame_counts,
            "methods": self.objective.methods.state_dict(),
            "solver": self.solver.state_dict(),
        }
        save_checkpoint(path, self.cfg, self.model, training)

    def train(self) -> dict[str, Any]:
        """Train to SOLVER.MAX_ITER, and return the final scores."""
        self.iter = self.start_iter
        self.objective.train()
        # TrainerBase.train would log a traceback for an InputError, and evaluate after one.
        with EventStorage(self.start_iter) as self.storage:
            self.before_train()
            try:
                with self._stop:
                    self._run_steps()
            finally:
                for feed in self._feeds:
                    feed.close()
            self.after_train()
            if self._evaluation is None:  # no test sets
                self.test()
        assert self._evaluation is not None
        self._evaluation.write_report(self.directory)
        return self._evaluation.scores

    def _run_steps(self) -> None:
        while self.iter < self.max_iter:
            samplers = [feed.stream.sampler for feed in self._feeds]
            self.before_step()
            if samplers != [feed.stream.sampler for feed in self._feeds]:
                for feed in self._feeds:
                    feed.close()  # their workers have drawn ahead
            self.run_step()
            self.after_step()
            if self.stopping:
                raise Stopped(
                    f"Stopped after step {self.iter}, which is saved in {self.directory}. "
                    "Pass --resume to go on.",
                    self._stop_signal,
                )
            self.iter += 1

    def test(self) -> dict[str, Any]:
        if self.stopping:  # a scheduler may not wait for it
            return {}
        steps_done = min(self.iter + 1, self.max_iter)
        weights = f"the student after {steps_done} steps"
        self._evaluation = evaluate(self.cfg, self.model, self.directory, weights)
        for name, evaluator in self._evaluation.evaluators.items():
            if evaluator.sheet is not None:
                self.storage.put_image(name, np.array(evaluator.sheet).transpose(2, 0, 1))
        return self._evaluation.scores

    def run_step(self) -> None:
        started = time.perf_counter()
        source = self._feeds[0].batch(self.iter) if self.source.frames else None
        target = (
            self._feeds[1].batch(self.iter) if self.objective.reads_target(self.progress) else None
        )
        self.storage.put_scalar("data_time", time.perf_counter() - started)
        self.optimise(source, target)

    def optimise(self, source: Batch | None, target: Batch | None) -> None:
        """One update of the weights, from batches that are on the model's device."""
        seeds = np.random.SeedSequence([self.cfg.SEED, self.iter, comm.get_rank()])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        get_event_storage().put_scalar("lr", self.solver.schedule(self.iter), smoothing_hint=False)

        period, caching = self.cfg.MODEL.PROMPTS.SWAP_PERIOD, self.cfg.MODEL.TIMM.CACHE_FEATURES
        step = Step(
            self.model,
            source,
            target,
            self.progress,
            swap_view=bool(period) and (self.iter + 1) % period == 0,
            source_recurs=caching and self.source.recurs,
            target_recurs=caching and self.target is not None and self.target.recurs,
        )
        scalars = self._synchronised(step)
        total = sum(value for name, value in scalars.items() if name.startswith("loss_"))
        norm = self.solver.backward(total)
        # In float16 an overflow is routine: the scaler skips that step and lowers its scale.
        checked = (
            {} if self.solver.scaler.is_enabled() else {"gradient_norm": norm.to(total.device)}
        )
        self._record(scalars | {"total_loss": total} | checked)
        self.solver.step()

    def _record(self, scalars: dict[str, Tensor]) -> None:
        """Log the step's scalars, and stop before one that is not finite reaches the weights."""
        values = torch.stack([value.detach().float() for value in scalars.values()])
        # A signal to any process travels with them, so that all stop after the same step.
        rows = gather_rows(torch.cat([values, values.new_tensor([self._stop.number])])[None]).cpu()
        self._stop_signal = int(rows[:, -1].max())
        by_name = dict(zip(scalars, rows[:, :-1].mean(0).tolist(), strict=True))
        if spoiled := [name for name, value in by_name.items() if not math.isfinite(value)]:
            raise InputError(
                f"Step {self.iter}: {', '.join(spoiled)} not finite. Checkpoints are unharmed. "
                "Try a lower SOLVER.BASE_LR, or SOLVER.AMP.ENABLED False."
            )
        get_event_storage().put_scalars(**by_name)
