"""How start-up and its memory grow with the number of source files."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from eagle_d2.engine import run

from .harness import Job, Row, race
from .inputs import benchmark_config

_COUNTS = (25_000, 250_000)  # of images, each with a label file
_LINKS_PER_FILE = 50_000  # file systems allow only so many


def start_up() -> Iterator[Row]:
    """Runs of one step on tiny frames. The first decodes every file, and the second none."""
    results = {}
    for count in _COUNTS:
        with tempfile.TemporaryDirectory() as directory:
            _write_frames(Path(directory), count)
            for kind in ("first", "second"):
                job = partial(_one_step, Path(directory), kind)
                results[f"{kind} {count}"] = race({kind: job}, rounds=1, warm_up=0)[kind]
    for kind in ("first", "second"):
        few, many = (results[f"{kind} {count}"] for count in _COUNTS)
        times, memory = many.seconds / few.seconds, many.megabytes / few.megabytes
        yield Row(
            f"A {kind} run of one step on {_COUNTS[1]:,} frames",
            f"{many.seconds:.1f} s, {many.megabytes:.0f} MB",
            f"{few.seconds:.1f} s, {few.megabytes:.0f} MB (on {_COUNTS[0]:,})",
            f"{times:.1f}x the time, {memory:.1f}x the memory",
            "10x",
            max(times, memory) <= 10,
            {"few": few, "many": many},
        )


def _write_frames(directory: Path, count: int) -> None:
    labels = np.random.default_rng(0).integers(0, 2, (16, 16), np.uint8)
    for name, pixels in (("images", np.dstack([200 * labels] * 3)), ("labels", labels)):
        (directory / name).mkdir()
        for index in range(count):
            path = directory / name / f"{index}.png"
            if index % _LINKS_PER_FILE:
                os.link(path.with_stem(str(index - index % _LINKS_PER_FILE)), path)
            else:
                Image.fromarray(pixels).save(path)


def _one_step(directory: Path, name: str) -> Job:
    folders = {"IMAGES": str(directory / "images"), "LABELS": str(directory / "labels")}
    overrides = {
        "MODEL.TIMM.WEIGHTS": "random",
        "DATASETS.CUSTOM": [{"NAME": "many", "IDS": {"road": 0, "tree": 1}} | folders],
        "DATASETS.TRAIN": ("many",),
        "DATASETS.CLASSES": ("road", "tree"),
        "SOLVER.MAX_ITER": 1,
        "OUTPUT_DIR": directory / name,
    }
    return partial(run, benchmark_config("kitti_to_camvid/source_only.yaml", overrides))
