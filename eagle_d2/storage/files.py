"""Writing files whole or not at all."""

import csv
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from eagle_d2.errors import InputError, WriteError, bullet_list

PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only once it is whole and on disk."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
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
    for path in directory.glob(f"{PARTIAL_PREFIX}*"):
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


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with (
        atomic_path(path) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(map(spreadsheet_text, header))
        for row in rows:
            table.writerow(
                spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row
            )


def spreadsheet_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
