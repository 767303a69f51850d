"""Segment images, folders of them, and videos."""

import argparse
import sys
from pathlib import Path

from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.errors import InputError, bullet_list

from .options import add_model_options, add_output_options, add_scale_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT")
    add_output_options(parser, "DIR")
    add_model_options(parser, classes=True)
    add_scale_option(parser)
    parser.add_argument(
        "--save",
        nargs="+",
        choices=("ids", "colour", "overlay", "uavid"),
        default=("ids", "colour", "overlay"),
        help="the pictures to write; uavid is that benchmark's submission layout "
        "(default: ids colour overlay)",
    )
    parser.add_argument(
        "--video-frames", action="store_true", help="write them for each frame of a video too"
    )


def execute(options: argparse.Namespace) -> int:
    from eagle_d2.inference import Predictor
    from eagle_d2.inference.folders import FolderJob

    reuse_freed_memory()
    job = FolderJob(
        options.inputs, options.output, options.save, options.video_frames, options.overwrite
    )
    if skipped := [str(path) for path in job.footage.skipped]:
        print(f"Skipping what is no image or video:{bullet_list(skipped, 3)}", file=sys.stderr)
    predictor = Predictor(options.model, options.scale, dict(options.settings), options.classes)
    if problems := job.run(predictor):
        raise InputError(
            f"These could not be segmented. The rest are in {options.output}."
            + bullet_list(problems, len(problems))
        )
    print(f"Segmented {len(job.destinations)} file(s) into {options.output}")
    return 0
