"""Running what a sweep still lacks."""

import gc
import json
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from detectron2.utils import comm

from eagle_d2.data import register_custom_datasets
from eagle_d2.distributed import computed_once
from eagle_d2.engine import run as train
from eagle_d2.errors import InputError
from eagle_d2.storage import write_json

from .plan import Run, Sweep
from .table import write_tables

_RECORD_NAME = "finished.json"


def run_sweep(sweep: Sweep, directory: Path, labels: Collection[str] | None = None) -> list[str]:
    """Train all rows, or those with these labels. Returns a message for each run that failed."""
    every = [run for row in sweep.rows for run in row.runs]
    records = computed_once(lambda: {run.directory: _read_record(run) for run in every})
    rows = [row for row in sweep.rows if labels is None or row.label in labels]
    distinct, problems = {run.directory: (row, run) for row in rows for run in row.runs}, []
    for folder, (row, run) in distinct.items():
        if records[folder] is None:
            name = f"{row.label}, seed {run.cfg.SEED}"
            print(f"Sweep {sweep.name}: {name}, in {folder}", flush=True)
            try:
                records[folder] = _finish(run)
            except InputError as error:
                if comm.get_world_size() > 1:  # the others may be waiting for this one
                    raise
                problems.append(f"{name}: {error}")
            gc.collect()  # a trainer and its hooks refer to each other
            if comm.is_main_process():
                write_tables(sweep, records, directory)
    if comm.is_main_process():
        write_tables(sweep, records, directory)
    return problems


def _finish(run: Run) -> dict[str, Any]:
    register_custom_datasets(run.cfg)  # another row may have given a name to other folders
    unbroken, started = not run.directory.exists(), time.perf_counter()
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


def _read_record(run: Run) -> dict[str, Any] | None:
    path = run.directory / _RECORD_NAME
    if not path.is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        stored = dict(record["settings"])
    except (ValueError, KeyError, TypeError):
        return None  # it is made again from the final checkpoint
    if changed := [key for key, value in run.settings().items() if stored.get(key, value) != value]:
        raise InputError(
            f"{run.directory} ran with other defaults of {', '.join(changed)}. "
            "Use another --output."
        )
    return record
