"""Timing contenders in turns, each in a process of its own so that its memory is its own."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch

from eagle_d2.allocator import reuse_freed_memory

Job = Callable[[], object]
Contender = Callable[[], Job]  # picklable; sets a job up and returns it

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass
class Measurement:
    seconds: float  # the median
    megabytes: float  # the peak, less what the process held before its set-up
    all_seconds: list[float]


@dataclass
class Row:
    """One line of the results table."""

    name: str
    ours: str
    against: str
    result: str
    target: str
    met: bool
    measurements: Mapping[str, object]


def race(
    contenders: Mapping[str, Contender],
    rounds: int,
    warm_up: int = 2,
    stock_allocator: Collection[str] = (),
) -> dict[str, Measurement]:
    """All get the allocator setting of `eagle-d2 train`, except those in `stock_allocator`."""
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = {
            name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in contenders
        }
        for name, worker in workers.items():
            worker.submit(_set_up, contenders[name], name in stock_allocator).result()
        times: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(warm_up + rounds):
            for name, worker in workers.items():
                time.sleep(0.25)  # OpenMP threads spin for 0.2 s after their last work
                times[name].append(worker.submit(_time_job).result())
        return {
            name: Measurement(
                statistics.median(times[name][warm_up:]),
                worker.submit(_megabytes_used).result(),
                times[name][warm_up:],
            )
            for name, worker in workers.items()
        }


def shortlist(variants: Mapping[str, Contender]) -> dict[str, Contender]:
    """The two fastest. They are tried one by one, as they might not fit into memory together."""
    seconds = {name: race({name: variants[name]}, 2, 1)[name].seconds for name in variants}
    print("  tried", "; ".join(f"{name}: {value:.2f} s" for name, value in seconds.items()))
    return {name: variants[name] for name in sorted(seconds, key=seconds.__getitem__)[:2]}


_job: Job
_bytes_before_set_up = 0


def _set_up(contender: Contender, stock_allocator: bool) -> None:
    global _job, _bytes_before_set_up
    _bytes_before_set_up = _peak_bytes()
    if not stock_allocator:
        reuse_freed_memory()
    torch.manual_seed(0)
    _job = contender()


def _time_job() -> float:
    started = time.perf_counter()
    _job()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _megabytes_used() -> float:
    return (_peak_bytes() - _bytes_before_set_up) / 1e6


def _peak_bytes() -> int:
    if DEVICE.type == "cuda":
        return torch.cuda.max_memory_allocated()
    # getrusage would also count the peak of the process that started this one.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])
