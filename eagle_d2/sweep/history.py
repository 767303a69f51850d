"""The overrides that a sweep has run with, so that its table keeps the rows of each."""

import json
from pathlib import Path

from eagle_d2.errors import InputError
from eagle_d2.storage import write_json

from .plan import Row, Sweep, read_sweep, with_effect


def remember_overrides(sweep: Sweep, directory: Path) -> None:
    known, own = _remembered(sweep, directory), with_effect(sweep.overrides)
    if own not in known:
        write_json(_path(sweep, directory), [*known, own])


def earlier_rows(sweep: Sweep, directory: Path) -> list[Row]:
    """Its rows under other overrides, unless they come to the same runs."""
    rows, seen = [], {(row.label, row.runs[0].directory) for row in sweep.rows}
    for overrides in _remembered(sweep, directory):
        if overrides == with_effect(sweep.overrides):
            continue
        try:
            words = [*overrides, *with_effect(sweep.overrides, wanted=False)]
            earlier = read_sweep(sweep.path, directory, words).rows
        except InputError as error:
            print(f"The table leaves out the rows with {' '.join(overrides)}: {error}")
            continue
        rows += [row for row in earlier if (row.label, row.runs[0].directory) not in seen]
        seen |= {(row.label, row.runs[0].directory) for row in earlier}
    return rows


def _remembered(sweep: Sweep, directory: Path) -> list[list[str]]:
    path = _path(sweep, directory)
    try:
        return [[*map(str, words)] for words in json.loads(path.read_bytes())]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it.") from error


def _path(sweep: Sweep, directory: Path) -> Path:
    return directory / "runs" / f"{sweep.name}.overrides.json"
