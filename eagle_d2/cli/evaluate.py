"""Score a model, or masks that exist, against your labels."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from eagle_d2.allocator import importing_quickly, reuse_freed_memory
from eagle_d2.errors import InputError, bullet_list

from .options import (
    add_bands_option,
    add_label_options,
    add_model_options,
    add_output_options,
    add_scale_option,
)

if TYPE_CHECKING:
    from eagle_d2.runtime import Predictor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_label_options(parser)
    add_output_options(parser, "DIR")
    parser.add_argument(
        "--predictions",
        type=Path,
        metavar="DIR",
        help="score these masks and no model: a `predict` folder, or masks with a list of classes",
    )
    add_model_options(parser, classes=True)
    add_scale_option(parser)
    parser.add_argument(
        "--rename",
        nargs=2,
        action="append",
        default=[],
        metavar=("OLD", "NEW"),
        help="rename a class of the labels or of the predictions; `ignore` leaves it out",
    )
    parser.add_argument(
        "--area", type=Path, metavar="FILE", help="polygons outside which a map is not scored"
    )
    add_bands_option(parser)


def execute(options: argparse.Namespace) -> int:
    for_model = (options.model, options.classes, options.scale, options.settings)
    if options.predictions and any(for_model):
        raise InputError("--predictions goes with none of --model, --classes, --scale and --set.")
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # Apple's GPU lacks a few operators
    with importing_quickly():
        from eagle_d2.evaluation.assessment import assess
        from eagle_d2.evaluation.common_classes import real_classes
        from eagle_d2.evaluation.contenders import Contender, Model, SavedMasks
        from eagle_d2.media.footage import find_footage
        from eagle_d2.media.labels import read_labels
        from eagle_d2.media.regions import RegionFile
        from eagle_d2.storage import refuse_to_replace

    reuse_freed_memory()
    report = options.output / "report.html"
    refuse_to_replace([options.output / "results.json", report], options.overwrite)
    footage, renamed = find_footage(options.inputs), dict(options.rename)
    labels = read_labels(options.labels, footage, options.class_field)
    if problems := [*footage.problems, *labels.problems]:
        print(f"Left out:{bullet_list(problems)}", file=sys.stderr)
    area = options.area and RegionFile(options.area)
    contender: Contender
    if options.predictions:
        shots = [*(picture.shot for picture in labels.pictures), *labels.unlabelled]
        contender = SavedMasks(options.predictions, shots)
    else:
        contender = Model(_predictor(options, real_classes(labels.names, renamed)))
    options.output.mkdir(parents=True, exist_ok=True)  # to fail before the long part

    result = assess(labels, contender, renamed, options.unlabelled, area, options.bands)
    facts = {"footage": ", ".join(map(str, options.inputs)), "labels": str(options.labels)}
    result.write(options.output, facts)
    print(result.tally.scores.class_table(), *result.notes, sep="\n")
    print(f"Scored {len(result.tally.pictures)} picture(s). To see the worst, open {report}")
    if result.failures:
        raise InputError(f"These could not be scored:{bullet_list(result.failures)}")
    return 0


def _predictor(options: argparse.Namespace, labelled: tuple[str, ...]) -> Predictor:
    """An open vocabulary is asked for the labels' classes, unless `--classes` gives others."""
    with importing_quickly():
        from eagle_d2.runtime import Predictor

    arguments = options.model, options.scale, dict(options.settings)
    predictor = Predictor(*arguments, options.classes)
    if options.classes is None and labelled and predictor.network.open_vocabulary:
        return Predictor(*arguments, [(name,) for name in labelled])
    return predictor
