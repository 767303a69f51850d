"""Adapt a model to your own unlabelled footage, and write a file that `predict` takes."""

import argparse
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.errors import Stopped

from .options import add_model_options, add_output_options

_DEFAULT_OUTPUT = "adapted.safetensors"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", nargs="+", type=Path, required=True, metavar="FOLDER_OR_VIDEO")
    add_output_options(parser, "FILE", _DEFAULT_OUTPUT)
    add_model_options(parser)


def execute(options: argparse.Namespace) -> int:
    from eagle_d2.engine.adapt import adapt
    from eagle_d2.runtime.weights import prepare_destination

    reuse_freed_memory()
    path, verdict = options.output or Path(_DEFAULT_OUTPUT), None
    prepare_destination(path, options.overwrite)
    try:
        with _stopped_by_sigterm(), _scratch_folder() as scratch:
            verdict = adapt(options.model, options.target, path, scratch, dict(options.settings))
    except KeyboardInterrupt as stop:
        if verdict is None:  # the trainer's own message tells of a run that is now removed
            number = stop.status - 128 if isinstance(stop, Stopped) else signal.SIGINT
            message = f"Stopped before {path} was finished. The same command starts afresh."
            raise Stopped(message, number) from None
    assert verdict is not None
    print(verdict.measured)
    if verdict.helped:
        print(f"Wrote {path}. Give it to `eagle-d2 predict` as --model.")
    else:
        print(f"No gain could be shown, so {path} holds the weights of {options.model}, unchanged.")
    return 0


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """In the cache, whose size limit in time removes what a killed process leaves."""
    from eagle_d2.storage import cache_in, cached_folder

    scratch = cached_folder("adapting", uuid.uuid4())
    try:
        # Gigabytes of features that no other run can use do not push out what others can.
        with cache_in(scratch / "cache"):
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _stopped_by_sigterm() -> Iterator[None]:
    """By default, it would end the process without tidying up."""

    def stop(number: int, frame: object) -> None:
        raise Stopped("", number)

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield
