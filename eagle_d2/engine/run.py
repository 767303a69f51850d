"""A whole run in one process: logging, checks, then training or evaluation."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY, build_model
from detectron2.utils import comm
from detectron2.utils.logger import setup_logger
from filelock import FileLock, Timeout

from eagle_d2.checkpoint import find_checkpoints, save_checkpoint
from eagle_d2.distributed import computed_once
from eagle_d2.errors import InputError
from eagle_d2.model_zoo import build_trained
from eagle_d2.modeling import Segmenter
from eagle_d2.runtime import Weights, read_weights
from eagle_d2.runtime.checkpoint_format import FINAL_NAME
from eagle_d2.storage import write_text

from .data_check import check_data
from .testing import evaluate
from .trainer import Trainer

_LOGGERS = ("detectron2", "eagle_d2")


def run(cfg: CfgNode, eval_only: bool = False, resume: bool = False) -> dict[str, Any]:
    """Train or evaluate as `eagle-d2 train` does, and return the scores."""
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    directory = Path(cfg.OUTPUT_DIR)
    holds_run = bool(find_checkpoints(directory))
    if holds_run and not (eval_only or resume):
        raise InputError(
            f"{directory} already holds a run. Pass --resume, or set another OUTPUT_DIR."
        )
    learns = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE).learns
    if learns and not eval_only:
        with _locked(directory), _started(cfg, directory, training=True):
            trainer = Trainer(cfg)
            trainer.resume_or_load(resume)
            _save_config(cfg, directory)
            return trainer.train()

    weights = _read_final_weights(cfg) if learns else None
    if holds_run:
        directory /= "evaluation"  # the run's own config and results stay as they are
    with _started(cfg, directory, training=False):
        _save_config(cfg, directory)
        model: Segmenter = build_trained(weights, cfg) if weights else build_model(cfg)
        evaluation = evaluate(cfg, model, directory, weights.name if weights else "no training")
        evaluation.write_report(directory)
        if not (weights or holds_run) and comm.is_main_process():
            save_checkpoint(directory / FINAL_NAME, cfg, model, {})  # for `predict`
        return evaluation.scores


def _read_final_weights(cfg: CfgNode) -> Weights:
    final = Path(cfg.OUTPUT_DIR) / FINAL_NAME
    if not cfg.MODEL.WEIGHTS and not final.is_file():
        raise InputError(f"Nothing to evaluate: {final} does not exist. Set MODEL.WEIGHTS.")
    return read_weights(cfg.MODEL.WEIGHTS or final)


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    """The main process holds the lock, and every process learns whether it got it."""

    def acquire() -> bool:
        directory.mkdir(parents=True, exist_ok=True)
        try:
            held.enter_context(FileLock(directory / ".lock", blocking=False))
        except Timeout:
            return False
        return True

    with ExitStack() as held:
        if not computed_once(acquire):
            raise InputError(
                f"Another `train` is writing to {directory}. Wait for it, or set another "
                "OUTPUT_DIR."
            )
        yield


@contextmanager
def _started(cfg: CfgNode, directory: Path, training: bool) -> Iterator[None]:
    """With the data checked, and logging to the folder. Detectron2 would never close the file."""
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    earlier = [(list(logger.handlers), logger.propagate) for logger in loggers]
    try:
        for name in _LOGGERS:
            setup_logger.__wrapped__(str(directory), comm.get_rank(), name=name, abbrev_name=name)
        computed_once(lambda: check_data(cfg, training))
        yield
    finally:
        for logger, (handlers, propagate) in zip(loggers, earlier, strict=True):
            logger.handlers, logger.propagate = handlers, propagate


def _save_config(cfg: CfgNode, directory: Path) -> None:
    if comm.is_main_process():
        write_text(directory / "config.yaml", cfg.dump())
