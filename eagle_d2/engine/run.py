"""A whole run in one process: logging, checks, then training or evaluation."""

from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from detectron2.utils.logger import setup_logger

from eagle_d2.checkpoint import FINAL_NAME, find_checkpoints
from eagle_d2.distributed import computed_once
from eagle_d2.errors import InputError
from eagle_d2.model_zoo import read_weights
from eagle_d2.storage import write_text

from .preflight import check_data
from .testing import evaluate
from .trainer import Trainer


def run(cfg: CfgNode, eval_only: bool = False, resume: bool = False) -> dict[str, Any]:
    """Train or evaluate as `eagle-d2 train` does, and return the scores."""
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    return _evaluate(cfg) if eval_only else _train(cfg, resume)


def _train(cfg: CfgNode, resume: bool) -> dict[str, Any]:
    directory = Path(cfg.OUTPUT_DIR)
    if find_checkpoints(directory) and not resume:
        raise InputError(
            f"{directory} already holds a run. Pass --resume, or set another OUTPUT_DIR."
        )
    _start(cfg, directory, training=True)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume)
    _save_config(cfg, directory)
    return trainer.train()


def _evaluate(cfg: CfgNode) -> dict[str, Any]:
    directory = Path(cfg.OUTPUT_DIR)
    if not cfg.MODEL.WEIGHTS and not (directory / FINAL_NAME).is_file():
        raise InputError(
            f"Nothing to evaluate: {directory / FINAL_NAME} does not exist. Set MODEL.WEIGHTS."
        )
    weights = read_weights(cfg.MODEL.WEIGHTS or directory / FINAL_NAME)
    if find_checkpoints(directory):
        directory /= "evaluation"  # the run's own config and results stay as they are
    _start(cfg, directory, training=False)
    _save_config(cfg, directory)
    evaluation = evaluate(cfg, weights.build_model(cfg), directory, weights.name)
    evaluation.write_report(directory)
    return evaluation.scores


def _start(cfg: CfgNode, directory: Path, training: bool) -> None:
    for name in ("detectron2", "eagle_d2"):
        setup_logger(str(directory), comm.get_rank(), name=name, abbrev_name=name)
    computed_once(lambda: check_data(cfg, training))


def _save_config(cfg: CfgNode, directory: Path) -> None:
    if comm.is_main_process():
        write_text(directory / "config.yaml", cfg.dump())
