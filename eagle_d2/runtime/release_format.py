"""Released weights: one safetensors file that describes itself.

It has two metadata entries. `checksum` covers the stored tensors and the text of the other,
`eagle_d2`, which is a JSON object. The object holds:
  format_version, classes (names in index order), scores,
  settings: every key that describes the model, whatever its value,
  public_checksums: of the downloaded weights that it needs, `backbone` and `clip`, or null.

Matrices are stored in float16. One that int8 can hold exactly is stored so, and a tensor of its
name and `:steps` then has the factor of each row.

Format 2 has no int8 matrices. Format 1 may also lack some settings, and has the backbone's
checksum alone, as `public_checksum`.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.networks.eight_bits import rounded_to_bytes, to_bytes
from eagle_d2.storage import atomic_path, checksum

from .settings import IMPLIED

FORMAT_VERSION = 3
_STEPS = ":steps"


def write_release(path: Path, tensors: Mapping[str, Tensor], description: dict[str, Any]) -> None:
    stored = {
        name + suffix: part.contiguous()
        for name, tensor in tensors.items()
        for suffix, part in _compact(tensor).items()
    }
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
    for name in [name.removesuffix(_STEPS) for name in tensors if name.endswith(_STEPS)]:
        tensors[name] = tensors[name].float().mul_(tensors.pop(name + _STEPS))
    if version == 1:
        public = {"backbone": description.pop("public_checksum"), "clip": None}
        description |= {"public_checksums": public}
    return tensors, description | {"settings": {**IMPLIED, **description["settings"]}}


def _compact(tensor: Tensor) -> dict[str, Tensor]:
    """By the suffix of its name."""
    if tensor.ndim < 2 or not tensor.is_floating_point():
        return {"": tensor}
    if tensor.ndim == 2 and tensor.numel() and rounded_to_bytes(tensor).equal(tensor):
        return dict(zip(("", _STEPS), to_bytes(tensor), strict=True))
    return {"": tensor.half() if tensor.half().isfinite().all() else tensor}
