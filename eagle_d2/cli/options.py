"""Options that several commands share."""

import argparse
from pathlib import Path

from eagle_d2 import DEFAULT_MODEL, DEFAULT_OPEN_MODEL
from eagle_d2.errors import InputError


def add_model_options(parser: argparse.ArgumentParser, classes: bool = False) -> None:
    parser.add_argument(
        "--model",
        default=None if classes else DEFAULT_MODEL,
        help="a zoo name, such as street_to_uavid/fast, a weights file, a checkpoint or a run's "
        f"folder (default: {DEFAULT_MODEL})",
    )
    if classes:
        parser.add_argument(
            "--classes",
            metavar="LIST_OR_FILE",
            help='English names, as in "road,house|roof,swimming pool", or a text, CSV or JSON '
            "file of them; | joins synonyms, and `other` is added unless `no other` is listed "
            f"(the default model is then {DEFAULT_OPEN_MODEL})",
        )
    add_settings_option(
        parser, "override a setting, such as TEST.TILE_SIZE, TEST.TILE_OVERLAP or MODEL.DEVICE"
    )


def add_settings_option(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--set",
        nargs=2,
        action="append",
        default=[],
        dest="settings",
        metavar=("KEY", "VALUE"),
        help=purpose,
    )


def scale(text: str) -> float | str:
    return text if text == "frame" else float(text)


def add_scale_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scale",
        type=scale,
        help="resize pictures by this factor; 1 keeps their resolution, and `frame` takes each as "
        "one camera frame (default: found from the picture and its tags)",
    )


def add_bands_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bands",
        nargs="+",
        type=int,
        metavar="N",
        help="a raster's red, green and blue bands, or its one grey band, counted from 1",
    )


def add_label_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FOOTAGE")
    parser.add_argument(
        "--labels",
        type=Path,
        required=True,
        metavar="PATH",
        help="a file, folder or zip, as LabelMe, CVAT, Roboflow, a GIS or `predict` saved it",
    )
    parser.add_argument(
        "--class-field", metavar="NAME", help="the field of a GIS layer that holds the classes"
    )
    parser.add_argument(
        "--unlabelled",
        choices=("background", "unknown"),
        help="what the rest of a labelled picture is (default: background for COCO, YOLO and "
        "outlines of one class, and else unknown)",
    )


def add_teaching_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--zoom",
        type=float,
        help="look at the footage this many times larger than the base model does, from 0.1 to 4 "
        "(default: found from the labels)",
    )
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help=f"the model to build on (default: {DEFAULT_MODEL})"
    )
    add_settings_option(parser, "override a setting of that model, such as MODEL.DEVICE")
    add_bands_option(parser)


def check_zoom(options: argparse.Namespace) -> None:
    if options.zoom is not None and not 0.1 <= options.zoom <= 4:
        raise InputError(f"--zoom must be from 0.1 to 4, but is {options.zoom}.")


def add_output_options(parser: argparse.ArgumentParser, metavar: str, default: str = "") -> None:
    parser.add_argument(
        "--output",
        type=Path,
        required=not default,
        metavar=metavar,
        help=f"default: {default}" if default else None,
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
