"""Released weights: one safetensors file that describes itself.

It has two metadata entries. `checksum` covers the stored tensors and the text of the other,
`eagle_d2`, which is a JSON object. Matrices are stored in float16. In format 2 the object holds:
  format_version, classes (names in index order), scores,
  settings: every key that describes the model, whatever its value,
  public_checksums: of the downloaded weights that it needs, `backbone` and `clip`, or null.

Format 1 may lack some settings, and has the backbone's checksum alone, as `public_checksum`.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.storage import atomic_path, checksum

from .settings import IMPLIED

FORMAT_VERSION = 2


def write_release(path: Path, tensors: Mapping[str, Tensor], description: dict[str, Any]) -> None:
    stored = {name: _compact(tensor).contiguous() for name, tensor in tensors.items()}
    text = json.dumps({"format_version": FORMAT_VERSION} | description)
    with atomic_path(path) as partial:
        partial.write_bytes(save(stored, {"eagle_d2": text, "checksum": checksum(stored, text)}))


def read_release(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The description is that of the newest format, whichever the file has."""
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
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format {version}, but this release reads up to {FORMAT_VERSION}. "
            "Upgrade eagle_d2."
        )
    if metadata.get("checksum") != checksum(tensors, metadata["eagle_d2"]):
        raise InputError(f"{path} is damaged: its checksum is wrong.")
    if unknown := sorted(description["settings"].keys() - IMPLIED.keys()):
        raise InputError(
            f"{path} has settings that this release does not know. Upgrade eagle_d2."
            + bullet_list(unknown)
        )
    if version == 1:
        public = {"backbone": description.pop("public_checksum"), "clip": None}
        description |= {"public_checksums": public}
    return tensors, description | {"settings": {**IMPLIED, **description["settings"]}}


def _compact(tensor: Tensor) -> Tensor:
    is_matrix = tensor.ndim > 1 and tensor.is_floating_point()
    return tensor.half() if is_matrix and tensor.half().isfinite().all() else tensor
