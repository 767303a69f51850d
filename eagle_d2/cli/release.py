"""Turn a finished run into one self-describing weights file, with a model card."""

import argparse
from pathlib import Path

from .options import add_output_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN_DIR")
    add_output_options(parser, "FILE", "RUN_DIR/model.safetensors")


def execute(options: argparse.Namespace) -> int:
    from eagle_d2.model_zoo.release import release

    path = options.output or options.run / "model.safetensors"
    release(options.run, path, options.overwrite)
    print(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB) and {path.with_suffix('.md')}")
    return 0
