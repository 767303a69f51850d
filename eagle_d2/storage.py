"""Atomic writes, and the cache of results that are slow to compute."""

import hashlib
import json
import logging
import os
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from eagle_d2.errors import InputError, WriteError, bullet_list

logger = logging.getLogger(__name__)

# Raise this when the meaning of any cached entry changes.
CACHE_FORMAT_VERSION = 2
_PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only once it is whole and on disk."""
    partial = path.with_name(f"{_PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, RuntimeError, SafetensorError) as error:
        # torch and safetensors report a full disk as errors of their own.
        cause = error if isinstance(error, OSError | SafetensorError) else error.__context__
        if not isinstance(cause, OSError | SafetensorError):
            raise
        raise WriteError(path, cause) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_partial_files(directory: Path) -> None:
    """Those that a killed process was writing."""
    for path in directory.glob(f"{_PARTIAL_PREFIX}*"):
        path.unlink()


def refuse_to_replace(paths: Iterable[Path], overwrite: bool) -> None:
    if not overwrite and (existing := [str(path) for path in paths if os.path.lexists(path)]):
        raise InputError(
            f"These exist already. Pass --overwrite, or another --output.{bullet_list(existing)}"
        )


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def spreadsheet_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def cache_directory() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("EAGLE_D2_CACHE") or user_cache / "eagle_d2").expanduser()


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


def cache_path(kind: str, key: Any, suffix: str) -> Path:
    return cache_directory() / kind / f"{digest((CACHE_FORMAT_VERSION, key))}{suffix}"


def cached_tensors(
    kind: str, key: Any, compute: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """`compute()` on the CPU, stored on disk. `repr(key)` must cover all that it depends on."""
    path = cache_path(kind, key, ".safetensors")
    if path.exists():
        try:
            return load_file(path)
        except SafetensorError:
            logger.warning("The cache file %s is damaged; computing it again.", path)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in compute().items()}
    with atomic_path(path) as partial:
        save_file(tensors, partial)
    return tensors
