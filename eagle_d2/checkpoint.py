"""A run's checkpoints: saving one, and finding the one to resume from."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import CfgNode

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.modeling import Segmenter
from eagle_d2.runtime.checkpoint_format import (
    FINAL_NAME,
    FORMAT_VERSION,
    DamagedCheckpointError,
    read_checkpoint,
)
from eagle_d2.storage import atomic_path, write_text

logger = logging.getLogger(__name__)


def save_checkpoint(path: Path, cfg: CfgNode, model: Segmenter, training: dict[str, Any]) -> None:
    weights = model.state_dict()
    if spoiled := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise InputError(f"{path} was not written, as these are not finite:{bullet_list(spoiled)}")
    content = {
        "format_version": FORMAT_VERSION,
        "classes": list(model.classes.names),
        "config": cfg.dump(),
        "model": weights,
        "training": training,
        "iteration": training.get("steps_done", 0) - 1,
    }
    with atomic_path(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


class RunCheckpointer(DetectionCheckpointer):
    """A trainer's checkpoints, for Detectron2's hooks. They are written atomically."""

    def __init__(self, model: Segmenter, directory: Path, write: Callable[[Path], None]) -> None:
        super().__init__(model, str(directory))
        self._directory, self._write = directory, write

    def save(self, name: str, **extra: Any) -> None:
        """`last_checkpoint` stays as it is: the best checkpoint is not the one to go on from."""
        if self.save_to_disk:
            self._write(self._directory / f"{name}.pth")

    def tag_last_checkpoint(self, last_filename_basename: str) -> None:
        write_text(self._directory / "last_checkpoint", last_filename_basename)


def find_checkpoints(directory: Path) -> list[Path]:
    """Newest first."""
    return [*directory.glob(FINAL_NAME), *sorted(directory.glob("model_[0-9]*.pth"), reverse=True)]


def read_newest_checkpoint(directory: Path) -> dict[str, Any] | None:
    """A damaged one is passed over for the one before it."""
    paths = find_checkpoints(directory)
    for path in paths:
        try:
            content = read_checkpoint(path)
        except DamagedCheckpointError as error:
            if path == paths[-1]:
                raise
            logger.warning("%s Falling back to the checkpoint before it.", error)
        else:
            logger.info("Resuming from %s", path)
            return content
    return None
