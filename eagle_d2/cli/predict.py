"""Segment photos, maps, videos, and folders of them."""

import argparse
import math
import os
import re
import signal
import sys
from collections import Counter
from fractions import Fraction
from pathlib import Path

from eagle_d2.allocator import importing_quickly, reuse_freed_memory
from eagle_d2.errors import InputError, Stopped, WriteError, bullet_list

from .options import add_bands_option, add_model_options, add_output_options, add_scale_option

_GOING_ON = "What is finished is kept, and the same command goes on from there."


def time(text: str) -> float:
    """Seconds, from a number of them, or from minutes or hours before colons."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise ValueError(text)
    parts = map(Fraction, reversed(text.split(":")))  # exact, as a frame may lie right at the time
    return float(sum(part * 60**place for place, part in enumerate(parts)))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT")
    add_output_options(parser, "DIR")
    add_model_options(parser, classes=True)
    add_scale_option(parser)
    parser.add_argument(
        "--save",
        nargs="+",
        metavar="KIND",
        help="what to write: ids, colour, overlay, confidence, polygons, objects, labelme or coco, "
        "which are drafts to correct, or uavid, which is that benchmark's submission layout "
        "(default: ids colour overlay)",
    )
    parser.add_argument(
        "--objects",
        nargs="+",
        metavar="CLASS",
        help="list and count the objects of these classes (default with `--save objects`: cars, "
        "people, and any other class that does not cover the ground)",
    )
    parser.add_argument(
        "--video-frames", action="store_true", help="write them for each frame of a video too"
    )
    parser.add_argument(
        "--start",
        type=time,
        default=0,
        metavar="TIME",
        help="where to begin in each video, in seconds or as in 1:30.5",
    )
    parser.add_argument(
        "--end", type=time, default=math.inf, metavar="TIME", help="where to stop in each video"
    )
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="take only every Nth frame of a video"
    )
    parser.add_argument(
        "--single-frames",
        action="store_true",
        help="segment each frame of a video on its own, which is slower and flickers",
    )
    parser.add_argument(
        "--area",
        type=Path,
        metavar="FILE",
        help="polygons, as GeoJSON, GeoPackage, shapefile or KML, to which a map's work and sums "
        "are limited",
    )
    add_bands_option(parser)
    parser.add_argument(
        "--colour",
        nargs=2,
        action="append",
        default=[],
        metavar=("CLASS", "COLOUR"),
        help="show a class in a colour such as blue or '#0080ff'",
    )


def execute(options: argparse.Namespace) -> int:
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # Apple's GPU lacks a few operators
    with importing_quickly():
        from eagle_d2.media.span import Span
        from eagle_d2.runtime import Predictor
        from eagle_d2.runtime.job import FolderJob
        from eagle_d2.runtime.request import Request
        from eagle_d2.runtime.team import Team, TeamError

    reuse_freed_memory()
    team = Team.join()
    request = Request(
        options.save,
        options.video_frames,
        options.area,
        options.bands,
        dict(options.colour),
        options.overwrite,
        Span(options.start, options.end, options.every),
        options.single_frames,
        options.objects,
    )
    job = FolderJob(options.inputs, options.output, request, team)
    if team.rank == 0 and (skipped := [str(path) for path in job.footage.skipped]):
        print(f"Skipping what is no image or video:{bullet_list(skipped, 3)}", file=sys.stderr)
    settings = team.placed(dict(options.settings))
    predictor = Predictor(options.model, options.scale, settings, options.classes)
    if team.rank > 0:
        job.assist(predictor)
        return 0
    try:
        outcome = job.run(predictor)
    except KeyboardInterrupt:
        raise Stopped(f"Stopped. {_GOING_ON}", signal.SIGINT) from None
    except (WriteError, TeamError) as error:
        raise InputError(f"{error}\n{_GOING_ON}") from error

    # A map has told its own, before its long run.
    scales = Counter(entry.scale for entry in outcome.segmented if not entry.is_map)
    if lines := [f"{count} file(s): {scale}" for scale, count in scales.most_common()]:
        print(bullet_list(lines, 5).strip().replace("\n  ", "\n"))
    before = f", where {len(outcome.done_before)} were done already" if outcome.done_before else ""
    if outcome.segmented or outcome.done_before:
        print(
            f"Segmented {len(outcome.segmented)} file(s) into {options.output}{before}. "
            f"To see them, open {options.output / 'index.html'}"
        )
    if outcome.counts:
        counts = ", ".join(f"{name} {count:,}" for name, count in outcome.counts.items())
        print(f"Objects: {counts}. They are listed in {options.output / 'objects.csv'}")
    for note in outcome.notes:
        print(note, file=sys.stderr)
    if problems := outcome.problems:
        raise InputError(
            f"These could not be segmented, or only in part:{bullet_list(problems, len(problems))}"
        )
    return 0
