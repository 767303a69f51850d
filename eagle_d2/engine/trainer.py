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

from eagle_d2.checkpoint import RunCheckpointer, read_newest_checkpoint, save_checkpoint
from eagle_d2.data import Batch
from eagle_d2.distributed import computed_once, gather_rows
from eagle_d2.errors import InputError, Stopped
from eagle_d2.modeling import Segmenter
from eagle_d2.runtime import read_weights
from eagle_d2.storage import remove_partial_files

from .adaptation_hook import MethodsHook
from .hooks import BestCheckpoint, CheckpointHook
from .resuming import check_resumable, describe_data
from .solver import Solver
from .stopping import StopRequest
from .testing import Evaluation, score

logger = logging.getLogger(__name__)

_LOG_PERIOD = 20


class Trainer(TrainerBase):
    """Use as Detectron2's `DefaultTrainer`: `resume_or_load`, then `train`."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.cfg, self.directory = cfg, Path(cfg.OUTPUT_DIR)
        self.max_iter = cfg.SOLVER.MAX_ITER
        self._evaluation: Evaluation | None = None
        self._stop, self._stop_signal = StopRequest(), 0  # of this process, and of any
        torch.manual_seed(cfg.SEED)
        self.model: Segmenter = build_model(cfg)  # first, so that no method changes its start
        self.model.check_input_size(tuple(cfg.INPUT.CROP.SIZE), "INPUT.CROP.SIZE")
        self.model.check_input_size((cfg.TEST.TILE_SIZE,) * 2, "TEST.TILE_SIZE")
        self._adaptation = adaptation = MethodsHook(cfg, self.model)
        self.methods, self.objective = adaptation.methods, adaptation.objective
        self.source = adaptation.feeds.source.stream
        self.target = adaptation.feeds.target.stream if adaptation.feeds.target else None
        self._data = computed_once(lambda: describe_data(adaptation.feeds.streams))
        self._best = BestCheckpoint(cfg)
        self.checkpointer = RunCheckpointer(self.model, self.directory, self.save)

        device = self.model.device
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
        built = [hooks.IterationTimer(), self._adaptation]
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
    def _steps_done(self) -> int:
        return min(self.iter + 1, self.max_iter)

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
        check_resumable(self.cfg, checkpoint, self._data)
        training = checkpoint["training"]
        self.model.load_state_dict(checkpoint["model"])
        self.objective.methods.load_state_dict(training["methods"])
        self.solver.load_state_dict(training["solver"])
        self.start_iter = training["steps_done"]
        if comm.is_main_process():
            self._best.resume()

    def save(self, path: Path, **extra: Any) -> None:
        """The schedule, data position and random state all follow from the step number."""
        training = {
            "steps_done": self._steps_done,
            "methods": self.objective.methods.state_dict(),
            "solver": self.solver.state_dict(),
        }
        save_checkpoint(path, self.cfg, self.model, training | self._data | extra)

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
                self._adaptation.feeds.close()
            self.after_train()
            if self._evaluation is None:  # no test sets
                self.test()
        assert self._evaluation is not None
        self._evaluation.write_report(self.directory)
        return self._evaluation.scores

    def _run_steps(self) -> None:
        while self.iter < self.max_iter:
            self.before_step()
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
        weights = f"the student after {self._steps_done} steps"
        self._evaluation = score(self.cfg, self.model, self.directory, weights)
        self._keep_best(self._evaluation)
        self._evaluation.write_results(self.directory)
        for name, evaluator in self._evaluation.evaluators.items():
            if evaluator.sheet is not None:
                self.storage.put_image(name, np.array(evaluator.sheet).transpose(2, 0, 1))
        return self._evaluation.scores

    def _keep_best(self, evaluation: Evaluation) -> None:
        """Unless the last step is the only one to be scored, or a user's own hook does it."""
        taken = any(isinstance(hook, hooks.BestCheckpointer) for hook in self._hooks)
        if taken or not (self.cfg.TEST.EVAL_PERIOD and evaluation.evaluators):
            return
        if self._best.is_beaten_by(evaluation, self._steps_done):
            self.save(self._best.path, best=self._best.record)
        if self._best.record is not None:
            evaluation.provenance["best"] = self._best.record
            logger.info(self._best.record["note"])

    def run_step(self) -> None:
        started = time.perf_counter()
        source = self._adaptation.feeds.source.batch(self.iter) if self.source.frames else None
        target = self._adaptation.target_batch(self.iter)
        self.storage.put_scalar("data_time", time.perf_counter() - started)
        self.optimise(source, target)

    def optimise(self, source: Batch | None, target: Batch | None) -> None:
        """One update of the weights, from batches that are on the model's device."""
        seeds = np.random.SeedSequence([self.cfg.SEED, self.iter, comm.get_rank()])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        get_event_storage().put_scalar("lr", self.solver.schedule(self.iter), smoothing_hint=False)

        scalars = self._synchronised(self._adaptation.step(self.iter, source, target))
        total: Any = sum(value for name, value in scalars.items() if name.startswith("loss_"))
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
