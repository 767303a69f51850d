"""Checkpoint files: what they hold, and reading them without running code.

Format 1 is a `torch.save` dict of tensors and built-in types:
  format_version, classes (names in index order), config (YAML text), model (its state dict),
  and `training`: steps_done, frames (of each stream), and the state of the solver and methods.
`training` may also hold `contents`, a digest of each stream's files, and `best`, the record of how
a best checkpoint was chosen. Detectron2's tools read `model` and `iteration`.
"""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from eagle_d2.errors import InputError

FORMAT_VERSION = 1
FINAL_NAME = "model_final.pth"
BEST_NAME = "model_best.pth"


class DamagedCheckpointError(InputError):
    pass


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
        return _saved_by_detectron2(path, content)
    if content["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {content['format_version']}, but this release reads format "
            f"{FORMAT_VERSION}. Upgrade eagle_d2."
        )
    return content


def _saved_by_detectron2(path: str | Path, content: Any) -> dict[str, Any]:
    """Its checkpointers save a model's state dict, whose metadata has our config and classes."""
    model = content.get("model") if isinstance(content, dict) else None
    described = getattr(model, "_metadata", {}).get("", {})
    if not {"config", "classes"} <= described.keys():
        raise InputError(f"{path} is not an eagle_d2 checkpoint.")
    return {"model": model, "config": described["config"], "classes": described["classes"]}
