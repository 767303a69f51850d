"""The cache of results that are slow to compute."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from . import eviction
from .digests import digest
from .files import atomic_path

logger = logging.getLogger(__name__)

# Raise this when the meaning of any cached entry changes.
CACHE_FORMAT_VERSION = 2
_VARIABLE = "EAGLE_D2_CACHE"


def cache_directory() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get(_VARIABLE) or user_cache / "eagle_d2").expanduser()


@contextmanager
def cache_in(directory: Path) -> Iterator[None]:
    """Another cache for the while, for this process and those that it starts."""
    earlier = os.environ.get(_VARIABLE, "")
    os.environ[_VARIABLE] = str(directory)
    try:
        yield
    finally:
        os.environ[_VARIABLE] = earlier


def cache_path(kind: str, key: Any, suffix: str) -> Path:
    return cache_directory() / kind / f"{digest((CACHE_FORMAT_VERSION, key))}{suffix}"


def cached_tensors(
    kind: str, key: Any, compute: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """`compute()` on the CPU, stored on disk. `repr(key)` must cover all that it depends on."""
    path = cache_path(kind, key, ".safetensors")
    if path.exists():
        with suppress(OSError):  # a cache may be another user's
            os.utime(path)  # as used now
        try:
            return load_file(path)
        except SafetensorError:
            logger.warning("The cache file %s is damaged; computing it again.", path)
        except OSError, RuntimeError:  # torch has an error of its own for a missing file
            logger.debug("%s was removed by another run; computing it again.", path)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in compute().items()}
    with atomic_path(path) as partial:
        save_file(tensors, partial)
    eviction.note_written(path.parent, sum(tensor.nbytes for tensor in tensors.values()))
    return tensors


def cached_file(kind: str, key: Any, suffix: str, write: Callable[[Path], object]) -> Path:
    """A file that is read by its path. It stays while this process lives."""
    path = cache_path(kind, key, suffix)
    eviction.hold(path.parent)
    if path.exists():
        with suppress(OSError):
            os.utime(path)
    else:
        with atomic_path(path) as partial:
            write(partial)
        eviction.note_written(path.parent, path.stat().st_size)
    return path


def cached_folder(kind: str, key: Any) -> Path:
    """A folder for files that are read by their paths. It stays while this process lives."""
    folder = cache_path(kind, key, "")
    eviction.hold(folder.parent)
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        os.utime(folder)
    eviction.note_written(folder.parent, 0)
    return folder
