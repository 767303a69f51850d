"""Running what a sweep still lacks."""

import gc
import itertools
import json
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.utils import comm

from eagle_d2.checkpoint import find_checkpoints
from eagle_d2.data import register_custom_datasets
from eagle_d2.distributed import computed_once
from eagle_d2.engine import run as train
from eagle_d2.errors import InputError
from eagle_d2.storage import write_json

from .history import earlier_rows, remember_overrides
from .inputs import Inputs
from .plan import Run, Sweep
from .table import write_tables

_RECORD_NAME = "finished.json"


def run_sweep(sweep: Sweep, directory: Path, labels: Collection[str] | None = None) -> list[str]:
    """Train all rows, or those with these labels. Returns a message for each run that failed."""
    inputs, earlier = Inputs(), earlier_rows(sweep, directory)
    every = {run.directory: run for row in (*earlier, *sweep.rows) for run in row.runs}
    records = computed_once(lambda: {at: _read_record(run, inputs) for at, run in every.items()})
    earlier = [row for row in earlier if any(records[run.directory] for run in row.runs)]
    shown = replace(sweep, rows=[*earlier, *sweep.rows])
    rows = [row for row in sweep.rows if labels is None or row.label in labels]
    distinct, problems = {run.directory: (row, run) for row in rows for run in row.runs}, []
    if distinct and comm.is_main_process():
        remember_overrides(sweep, directory)
    for folder, (row, run) in distinct.items():
        if records[folder] is None:
            name = f"{row.label}, seed {run.cfg.SEED}"
            print(f"Sweep {sweep.name}: {name}, in {folder}", flush=True)
            try:
                records[folder] = _finish(run, inputs)
            except InputError as error:
                if comm.get_world_size() > 1:  # the others may be waiting for this one
                    raise
                problems.append(f"{name}: {error}")
            gc.collect()  # a trainer and its hooks refer to each other
            if comm.is_main_process():
                write_tables(shown, records, directory)
    if comm.is_main_process():
        write_tables(shown, records, directory)
    return problems


def _finish(run: Run, inputs: Inputs) -> dict[str, Any]:
    unbroken = computed_once(lambda: _prepare(run, inputs))
    register_custom_datasets(run.cfg)  # another row may have given a name to other folders
    started = time.perf_counter()
    scores, names = train(run.cfg, resume=True), run.cfg.DATASETS.TEST
    record = {
        "format_version": 1,
        "settings": run.settings(),
        "minutes": (time.perf_counter() - started) / 60 if unbroken else None,
        "scores": {name: scores.get(name, scores).get("sem_seg", {}) for name in names},
    }
    if comm.is_main_process():
        write_json(run.directory / _RECORD_NAME, record)
        for path in run.directory.glob("model_[0-9]*.pth"):
            path.unlink()
    return record


def _prepare(run: Run, inputs: Inputs) -> bool:
    """Whether it starts afresh. If only its test sets have changed, it is just scored anew."""
    if inputs.changed(run) - {"TEST"} and find_checkpoints(run.directory):
        names = (f"{run.directory.name}-outdated-{number}" for number in itertools.count(1))
        aside = next(path for path in map(run.directory.with_name, names) if not path.exists())
        print(f"It was trained on other data, and is moved to {run.directory.rename(aside)}")
    (run.directory / _RECORD_NAME).unlink(missing_ok=True)
    inputs.record(run)
    return not find_checkpoints(run.directory)


def _read_record(run: Run, inputs: Inputs) -> dict[str, Any] | None:
    path = run.directory / _RECORD_NAME
    if not path.is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        stored = dict(record["settings"])
    except ValueError, KeyError, TypeError:
        return None  # it is made again from the final checkpoint
    if changed := [key for key, value in run.settings().items() if stored.get(key, value) != value]:
        raise InputError(
            f"{run.directory} ran with other defaults of {', '.join(changed)}. "
            "Use another --output."
        )
    if roles := sorted(inputs.changed(run)):
        print(f"{run.directory} is out of date: the data of {' and '.join(roles)} has changed.")
        return None
    return record
