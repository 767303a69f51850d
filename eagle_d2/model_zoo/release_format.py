"""Released weights: one safetensors file that describes itself.

Format 1 has two metadata entries. `eagle_d2` is a JSON object of format_version, classes (names in
index order), settings (by dotted key), scores, and public_checksum: the checksum of the backbone's
tensors if they are left out for being timm's own, else null. `checksum` covers that text and the
stored tensors. Matrices are stored in float16.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from eagle_d2.errors import InputError
from eagle_d2.storage import atomic_path, checksum

FORMAT_VERSION = 1


def write_release(path: Path, tensors: Mapping[str, Tensor], description: dict[str, Any]) -> None:
    stored = {name: _compact(tensor).contiguous() for name, tensor in tensors.items()}
    text = json.dumps({"format_version": FORMAT_VERSION} | description)
    with atomic_path(path) as partial:
        partial.write_bytes(save(stored, {"eagle_d2": text, "checksum": checksum(stored, text)}))


def read_release(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "eagle_d2" not in metadata:
                raise InputError(f"{path} was not written by `eagle-d2 release`.")
            description = json.loads(metadata["eagle_d2"])
            version = description["format_version"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or not a weights file ({error}).") from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, but this release reads format {FORMAT_VERSION}. "
            "Upgrade eagle_d2."
        )
    if metadata.get("checksum") != checksum(tensors, metadata["eagle_d2"]):
        raise InputError(f"{path} is damaged: its checksum is wrong.")
    return tensors, description


def _compact(tensor: Tensor) -> Tensor:
    is_matrix = tensor.ndim > 1 and tensor.is_floating_point()
    return tensor.half() if is_matrix and tensor.half().isfinite().all() else tensor
