"""Checkpoint files: written atomically, read without running code, and loaded strictly.

Format 1 is a `torch.save` dict of tensors and built-in types:
  format_version, classes (names in index order), config (YAML text), model (its state dict),
  and `training`: steps_done, frames (of each stream), and the state of the solver and methods.
"""

import logging
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.modeling import Segmenter
from eagle_d2.storage import atomic_path

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
FINAL_NAME = "model_final.pth"


class DamagedCheckpointError(InputError):
    pass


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
    }
    with atomic_path(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    if not Path(path).is_file():
        raise InputError(f"The checkpoint {path} does not exist.")
    if Path(path).suffix in (".pkl", ".pickle"):
        raise InputError(f"{path} is a pickle, which could run code; refused.")
    try:
        # torch.load does not look at the archive's checksums.
        with zipfile.ZipFile(path) as archive:
            if (member := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"wrong checksum of {member}")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} holds Python objects that could run code; refused.") from error
    except Exception as error:  # damaged bytes surface as almost any type
        raise DamagedCheckpointError(
            f"{path} is damaged, or not a checkpoint ({error})."
        ) from error
    if not isinstance(content, dict) or "format_version" not in content:
        raise InputError(f"{path} is not an eagle_d2 checkpoint.")
    if content["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {content['format_version']}, but this release reads format "
            f"{FORMAT_VERSION}. Upgrade eagle_d2."
        )
    return content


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
