"""Teach a model your own classes from a few labels, and write a file that `predict` takes."""

import argparse
import math
import os
import sys
from typing import TYPE_CHECKING

from eagle_d2.allocator import importing_quickly, reuse_freed_memory
from eagle_d2.errors import InputError, bullet_list

from .options import add_label_options, add_output_options, add_teaching_options, check_zoom

if TYPE_CHECKING:
    from eagle_d2.media.labels import Labels

_STUDENT, _STEPS = "street_to_uavid/fast", 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_label_options(parser)
    add_output_options(parser, "FILE")
    parser.add_argument(
        "--fast", action="store_true", help=f"write a small model for video, made from {_STUDENT}"
    )
    parser.add_argument("--steps", type=int, help=f"for which --fast trains (default: {_STEPS})")
    add_teaching_options(parser)


def execute(options: argparse.Namespace) -> int:
    check_zoom(options)
    if options.steps is not None and not (options.fast and options.steps > 0):
        raise InputError("--steps must be positive, and goes with --fast.")
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # Apple's GPU lacks a few operators
    with importing_quickly():
        from eagle_d2.runtime.teaching import Features, distil, teach, write_model
        from eagle_d2.runtime.weights import prepare_destination, read_weights

    reuse_freed_memory()
    prepare_destination(options.output, options.overwrite)
    labels = _labels(options)
    features = Features(read_weights(options.model), dict(options.settings), options.bands)
    taught = teach(features, labels, options.zoom)
    if taught.problems:
        print(f"Left out:{bullet_list(taught.problems)}", file=sys.stderr)
    model, report = taught.model, taught.report(labels)
    if options.fast:
        model, agreement = distil(features, taught, read_weights(_STUDENT), options.steps or _STEPS)
        match = f"match its teacher's at a mean IoU of {agreement:.0f} on frames that were held out"
        report.append(
            "Those figures are its teacher's, so expect less of this small model. Its masks "
            f"{'could not be checked on so few frames' if math.isnan(agreement) else match}."
        )
    write_model(options.output, model, "\n".join(report))
    print(*report, f"Wrote {options.output}. Give it to `eagle-d2 predict` as --model.", sep="\n")
    return 0


def _labels(options: argparse.Namespace) -> Labels:
    """With the rest of each labelled picture as background, if that is what is meant."""
    from eagle_d2.media.footage import find_footage
    from eagle_d2.media.labels import read_labels, with_background

    footage = find_footage(options.inputs)
    labels = read_labels(options.labels, footage, options.class_field)
    if problems := [*footage.problems, *labels.problems]:
        print(f"Left out:{bullet_list(problems)}", file=sys.stderr)
    if options.unlabelled == "background":
        return with_background(labels, False)[0]
    if options.unlabelled is None and labels.are_complete:
        print(
            f"Every {' and '.join(labels.names)} is taken to be outlined, so the rest is learned "
            "as `other`. If only some are, mark some `background` too."
        )
        labels, notes = with_background(labels, True, options.bands)
        for note in notes:
            print(note)
    return labels
