"""Starting a job in one process for each device."""

import argparse
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.errors import InputError, Stopped

Job = Callable[[argparse.Namespace], None]

# The other processes wait while the first checks the data and computes the subspaces.
_TIMEOUT = timedelta(hours=6)


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--num-gpus", type=int, default=1, help="on each machine")
    parser.add_argument("--num-machines", type=int, default=1)
    parser.add_argument("--machine-rank", type=int, default=0)
    parser.add_argument("--dist-url", default="auto", help="tcp://HOST:PORT of machine 0")


def launch(job: Job, options: argparse.Namespace) -> None:
    import torch
    from detectron2 import engine

    if options.num_gpus * options.num_machines <= 1:
        reuse_freed_memory()
        return job(options)
    if options.num_gpus > torch.cuda.device_count():
        raise InputError(
            f"Training on several devices needs {options.num_gpus} GPUs on this machine, "
            f"which has {torch.cuda.device_count()}."
        )
    if options.num_machines > 1 and options.dist_url == "auto":
        raise InputError("Several machines need --dist-url tcp://HOST:PORT of machine 0.")
    placement = (options.num_gpus, options.num_machines, options.machine_rank, options.dist_url)
    try:
        with _signals_passed_on():
            engine.launch(_work, *placement, args=(job, options), timeout=_TIMEOUT)
    except torch.multiprocessing.ProcessExitedException as ended:
        if ended.exit_code < 0:  # killed, and so it has said nothing
            print(f"error: {ended}", file=sys.stderr)
        sys.exit(ended.exit_code if ended.exit_code > 0 else 128 - ended.exit_code)


@contextmanager
def _signals_passed_on() -> Iterator[None]:
    """The launcher waits while its processes save their step. They would die with it."""

    def pass_on(number: int, frame: object) -> None:
        # Always SIGTERM: a terminal's Ctrl-C reaches them too, and a second would stop the save.
        for process in multiprocessing.active_children():
            process.terminate()

    earlier = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _work(job: Job, options: argparse.Namespace) -> None:
    from detectron2.utils import comm

    reuse_freed_memory()
    try:
        job(options)
    except Stopped as stop:
        if comm.is_main_process():
            print(stop, file=sys.stderr, flush=True)
        comm.synchronize()  # a process that ended would end the first one, which is saving
        sys.exit(stop.status)
    except InputError as error:
        sys.exit(f"error: {error}")
