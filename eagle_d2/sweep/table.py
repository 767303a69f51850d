"""A sweep's results as Markdown and CSV, with the mean and spread over seeds."""

import csv
import io
import re
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eagle_d2.storage import spreadsheet_text, write_text

from .plan import Sweep

Records = Mapping[Path, dict[str, Any] | None]  # by a run's folder; None until it has finished


@dataclass
class _Line:
    label: str
    overrides: str
    dataset: str
    planned: int
    finished: list[tuple[int, Path]]  # seeds and folders
    values: dict[str, dict[int, float]]  # by score and seed


def write_tables(sweep: Sweep, records: Records, directory: Path) -> None:
    lines = list(_lines(sweep, records))
    names = dict.fromkeys(name for line in lines for name in line.values)
    columns = sorted(names, key=lambda name: (not name.startswith("mIoU"), name == "minutes"))
    write_text(directory / f"{sweep.name}.md", _markdown(sweep.title, lines, columns))
    write_text(directory / f"{sweep.name}.csv", _csv(lines, columns))


def _lines(sweep: Sweep, records: Records) -> Iterator[_Line]:
    for row in sweep.rows:
        for dataset in row.runs[0].cfg.DATASETS.TEST:
            line = _Line(row.label, row.overrides, dataset, len(row.runs), [], {})
            for run in row.runs:
                if record := records[run.directory]:
                    line.finished.append((run.cfg.SEED, run.directory))
                    for name, value in (
                        record["scores"][dataset] | {"minutes": record["minutes"]}
                    ).items():
                        if value is not None:
                            line.values.setdefault(name, {})[run.cfg.SEED] = value
            yield line


def _markdown(title: str, lines: list[_Line], columns: list[str]) -> str:
    def cell(line: _Line, name: str) -> str:
        mean, spread = _mean_and_spread(line, name, 1)
        return f"{mean} ± {spread}" if spread else mean

    rows = [
        ["row", "scored on", "seeds", *(_escaped(name.removeprefix("IoU-")) for name in columns)]
    ]
    rows.append(["---"] * len(rows[0]))
    for line in lines:
        seeds = f"{len(line.finished)} of {line.planned}"
        cells = (cell(line, name) for name in columns)
        label = f"{line.label}, with {line.overrides}" if line.overrides else line.label
        rows.append([_escaped(label), _escaped(line.dataset), seeds, *cells])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"# {_escaped(title)}\n\n{table}\n± is the sample standard deviation over the seeds.\n"


def _csv(lines: list[_Line], columns: list[str]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    headings = [f"{name} {kind}" for name in columns for kind in ("mean", "sd")]
    writer.writerow(["row", "dataset", "seeds", *headings, "mIoU by seed", "folders", "overrides"])
    for line in lines:
        by_seed = line.values.get("mIoU", {})
        writer.writerow(
            [
                spreadsheet_text(line.label),
                spreadsheet_text(line.dataset),
                len(line.finished),
                *(part for name in columns for part in _mean_and_spread(line, name, 2)),
                " ".join(f"seed{seed}={value:.2f}" for seed, value in by_seed.items()),
                " ".join(f"runs/{folder.name}" for _, folder in line.finished),
                spreadsheet_text(line.overrides),
            ]
        )
    return text.getvalue()


def _mean_and_spread(line: _Line, name: str, digits: int) -> tuple[str, str]:
    values = list(line.values.get(name, {}).values())
    return (
        f"{statistics.fmean(values):.{digits}f}" if values else "",
        f"{statistics.stdev(values):.{digits}f}" if len(values) > 1 else "",
    )


def _escaped(text: str) -> str:
    """Markdown gives an underscore within a word no meaning."""
    return re.sub(r"[\\`*\[\]<>|&~#$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
