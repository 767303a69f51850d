"""Write a model as ONNX, check it against PyTorch, and time both."""

import argparse
import importlib.util
from pathlib import Path

from eagle_d2.errors import InputError

from .options import add_model_options, add_output_options, add_scale_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_options(parser, "FILE")
    add_model_options(parser)
    parser.add_argument(
        "--format",
        choices=("frame", "deepness"),
        default="frame",
        help="from a frame of one size to its class indices, or as the QGIS plug-in Deepness "
        "takes it (default: %(default)s)",
    )
    add_scale_option(parser)
    frame = parser.add_mutually_exclusive_group()
    frame.add_argument(
        "--size",
        nargs=2,
        type=int,
        default=(960, 540),
        metavar=("WIDTH", "HEIGHT"),
        help="of the frames; the check uses a made-up picture (default: 960 540)",
    )
    frame.add_argument("--frame", type=Path, help="an image that gives the size, for the check")


def execute(options: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError(
            "Exporting needs the packages onnx, onnxruntime and onnxscript: pip install them."
        )
    from eagle_d2.media import read_image
    from eagle_d2.media.source import check_size
    from eagle_d2.runtime import Predictor
    from eagle_d2.runtime.deepness import export_deepness, tile_size
    from eagle_d2.runtime.export import export_onnx, made_up_frame
    from eagle_d2.storage import refuse_to_replace

    if options.output.suffix != ".onnx":
        raise InputError(f"{options.output}: the name must end in .onnx")
    if options.format == "deepness" and options.scale is not None:
        raise InputError("Deepness scales a map itself. Use --set TEST.PIXEL_METRES, not --scale.")
    refuse_to_replace([options.output], options.overwrite)
    if options.frame:
        frame = read_image(options.frame)
    else:
        width, height = (max(length, 0) for length in options.size)
        check_size("--size", height, width)
        frame = made_up_frame(height, width)
    settings = dict(options.settings) | {"MODEL.DEVICE": "cpu", "SOLVER.AMP.ENABLED": False}
    predictor = Predictor(options.model, options.scale, settings)
    if options.format == "deepness":
        check = export_deepness(predictor, frame, options.output)
        inputs, timed = f"tiles of {tile_size(predictor)} pixels", "A pair of tiles"
    else:
        check = export_onnx(predictor, frame, options.output)
        inputs, timed = f"frames of {frame.shape[1]}x{frame.shape[0]}", "A frame"
    print(
        f"Wrote {options.output}, for {inputs}. "
        f"{check.agreement:.3%} of the pixels agree with PyTorch.\n{timed} in float32 takes "
        f"{check.onnx_seconds:.3f} s in ONNX Runtime, and {check.torch_seconds:.3f} s in PyTorch."
    )
    return 0
