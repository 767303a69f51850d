"""Adapt a model to your own unlabelled footage, and write a file that `predict` takes."""

import argparse
import os
import tempfile
from pathlib import Path

from eagle_d2.allocator import reuse_freed_memory

from .options import add_model_options, add_output_options

_DEFAULT_OUTPUT = "adapted.safetensors"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", nargs="+", type=Path, required=True, metavar="FOLDER_OR_VIDEO")
    add_output_options(parser, "FILE", _DEFAULT_OUTPUT)
    add_model_options(parser)


def execute(options: argparse.Namespace) -> int:
    from eagle_d2.engine.adapt import adapt
    from eagle_d2.model_zoo.release import check_destination

    reuse_freed_memory()
    path = options.output or Path(_DEFAULT_OUTPUT)
    check_destination(path, options.overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".adapting-", dir=path.parent) as scratch:
        # Gigabytes of features that no other run can use are not left in the user's cache.
        os.environ.setdefault("EAGLE_D2_CACHE", os.path.join(scratch, "cache"))
        adapt(options.model, options.target, path, Path(scratch), dict(options.settings))
    print(f"Wrote {path}. Give it to `eagle-d2 predict` as --model.")
    return 0
