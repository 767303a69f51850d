"""Short texts that change when a description, a tensor or a file does."""

import hashlib
import os
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor


def digest(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:32]


def checksum(tensors: Mapping[str, Tensor], text: str = "") -> str:
    crc = zlib.crc32(text.encode())
    for name in sorted(tensors):
        tensor = tensors[name].detach().cpu().contiguous()
        crc = zlib.crc32(f"{name}{tensor.dtype}{list(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"


def files_digest(paths: Iterable[str]) -> str:
    """Changes when a file is added, removed, moved or rewritten."""
    stats = ((os.path.abspath(path), os.stat(path)) for path in paths)
    return digest(
        [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
    )
