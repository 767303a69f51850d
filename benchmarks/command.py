"""One whole `eagle-d2 predict` in a process of its own: its time, memory, and time on files."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from eagle_d2.allocator import importing_quickly
from eagle_d2.cli import main


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    file_seconds: float  # of reading and writing a map; 0 unless asked for


def run_predict(
    arguments: Sequence[object], output: Path, time_files: bool = False, processes: int = 1
) -> Run:
    shutil.rmtree(output, ignore_errors=True)
    torchrun = ["-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--nproc-per-node"]
    launcher = [sys.executable, *([*torchrun, processes] if processes > 1 else [])]
    words = [*launcher, "-m", __name__, time_files, "predict", *arguments, "--output", output]
    started = time.perf_counter()
    printed = subprocess.run([*map(str, words)], check=True, stdout=subprocess.PIPE).stdout
    return Run(time.perf_counter() - started, *json.loads(printed.splitlines()[-1]))


def _time_files(seconds: list[float]) -> None:
    """Adds up all that reads a map, keeps its progress, or writes its outputs."""
    with importing_quickly():
        from eagle_d2.runtime.outputs.geotiff import MapResult, ViewedSource
        from eagle_d2.runtime.record import Record
        from eagle_d2.runtime.worker import Worker

    def timed(function: Any) -> Any:
        def call(*arguments: Any) -> Any:
            started, before = time.perf_counter(), seconds[0]
            result = function(*arguments)
            seconds[0] = before + time.perf_counter() - started  # inner calls count once
            return result

        return call

    for owner, names in {
        ViewedSource: ["read"],
        MapResult: ["__enter__", "add", "finish"],
        Record: ["part", "keep_part", "drop_parts"],
        Worker: ["_write"],
    }.items():
        for name in names:
            setattr(owner, name, timed(getattr(owner, name)))


if __name__ == "__main__":
    file_seconds = [0.0]
    if sys.argv[1] == "True":
        _time_files(file_seconds)
    status = main(sys.argv[2:])
    # getrusage would also count the peak of the process that started this one.
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps([1024 * int(peak) / 1e9, file_seconds[0]]))
    sys.exit(status)
