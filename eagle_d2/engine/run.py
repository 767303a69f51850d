"""A whole run in one process: logging, checks, then training or evaluation."""

from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.logger import setup_logger

from eagle_d2.distributed import computed_once
from eagle_d2.errors import InputError
from eagle_d2.storage import write_text

from .checkpoint import FINAL_NAME, find_checkpoints, load_weights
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
    weights = cfg.MODEL.WEIGHTS or str(directory / FINAL_NAME)
    if not Path(weights).is_file():
        raise InputError(f"Nothing to evaluate: {weights} does not exist. Set MODEL.WEIGHTS.")
    if find_checkpoints(directory):
        directory /= "evaluation"  # the run's own config and results stay as they are
    _start(cfg, directory, training=False)
    _save_config(cfg, directory)
    cfg = cfg.clone()
    cfg.defrost()
    cfg.MODEL.TIMM.WEIGHTS = "random"  # the checkpoint holds them, so nothing is downloaded
    model = build_model(cfg)
    load_weights(model, weights)
    return evaluate(cfg, model, directory, weights)


def _start(cfg: CfgNode, directory: Path, training: bool) -> None:
    for name in ("detectron2", "eagle_d2"):
        setup_logger(str(directory), comm.get_rank(), name=name, abbrev_name=name)
    computed_once(lambda: check_data(cfg, training))


def _save_config(cfg: CfgNode, directory: Path) -> None:
    if comm.is_main_process():
        write_text(directory / "config.yaml", cfg.dump())
