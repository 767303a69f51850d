"""Keeping the cache within its size limit, while several runs share it.

The cache has a shelf, which is a folder, for each kind of entry. A file of tensors may go at any
time, as its reader computes it again. Other entries are read by their paths, so a process holds
their shelf. The register has a file for each shelf, so that nothing else is ever removed, and a
lock for each holder, which the system releases when that process ends.
"""

import math
import os
import re
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from eagle_d2.errors import InputError

from .files import PARTIAL_PREFIX

DEFAULT_GIGABYTES = 20
_LIMIT_VARIABLE = "EAGLE_D2_CACHE_GB"
_REGISTER = ".register"
_ENTRY = re.compile(r"[0-9a-f]{32}(\.\w+)?")
_ABANDONED_SECONDS = 24 * 3600  # after which nobody is still writing a partial file
_SLACK = 0.02  # the share of the limit that a process writes between two looks at the cache

_unchecked_bytes: dict[Path, float] = {}  # by shelf
_holds: dict[Path, FileLock] = {}


class _Entry(NamedTuple):
    last_use: float
    size: int
    path: Path


def hold(shelf: Path) -> None:
    """Nothing on this shelf is removed until this process ends."""
    if shelf not in _holds:
        register = _enrol(shelf)
        with FileLock(register / "lock"):  # so that no removal is under way
            lock = FileLock(register / f"{shelf.name}.{uuid.uuid4().hex}.hold", thread_local=False)
            lock.acquire()
        _holds[shelf] = lock


def note_written(shelf: Path, size: int) -> None:
    """Trims the cache at a process's first write to the shelf, and then now and again."""
    limit = _limit()
    _unchecked_bytes[shelf] = _unchecked_bytes.get(shelf, math.inf) + size
    if _unchecked_bytes[shelf] >= _SLACK * limit:
        _unchecked_bytes[shelf] = 0
        _trim(_enrol(shelf), limit)


def _limit() -> float:
    text = os.environ.get(_LIMIT_VARIABLE) or DEFAULT_GIGABYTES
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"{_LIMIT_VARIABLE} must be a number of gigabytes, but is {text!r}.")


def _enrol(shelf: Path) -> Path:
    register = shelf.parent / _REGISTER
    register.mkdir(parents=True, exist_ok=True)
    if not (record := register / f"{shelf.name}.shelf").exists():
        record.touch()
    return register


def _trim(register: Path, limit: float) -> None:
    """Removes the entries that have gone unused for longest."""
    # Another process may be doing it, or the cache may be another user's.
    with suppress(Timeout, PermissionError), FileLock(register / "lock", timeout=0):
        held = {path.name.partition(".")[0] for path in register.glob("*.hold") if _is_held(path)}
        shelves = (register.parent / path.stem for path in register.glob("*.shelf"))
        entries = sorted(entry for shelf in shelves for entry in _entries(shelf))
        excess = sum(entry.size for entry in entries) - limit
        for _, size, path in entries:
            if excess > 0 and path.parent.name not in held:
                with suppress(OSError):  # as when Windows finds it open
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                    excess -= size


def _is_held(path: Path) -> bool:
    try:
        FileLock(path, timeout=0).acquire().lock.release()
    except Timeout:
        return True
    path.unlink(missing_ok=True)
    return False


def _entries(shelf: Path) -> list[_Entry]:
    entries = []
    for path in shelf.glob("*"):
        with suppress(FileNotFoundError):  # another run has just renamed or removed it
            last_use = path.stat().st_mtime
            abandoned = time.time() - last_use > _ABANDONED_SECONDS
            if _ENTRY.fullmatch(path.name) or (path.name.startswith(PARTIAL_PREFIX) and abandoned):
                files = path.rglob("*") if path.is_dir() else [path]
                entries.append(_Entry(last_use, sum(file.stat().st_size for file in files), path))
    return entries
