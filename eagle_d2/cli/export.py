"""Write a model as ONNX for one frame size, check it against PyTorch, and time both."""

import argparse
import importlib.util
from pathlib import Path

from eagle_d2.errors import InputError

from .options import add_model_options, add_output_options, add_scale_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_options(parser, "FILE")
    add_model_options(parser)
    add_scale_option(parser)
    frame = parser.add_mutually_exclusive_group()
    frame.add_argument(
        "--size",
        nargs=2,
        type=int,
        default=(960, 540),
        metavar=("WIDTH", "HEIGHT"),
        help="of the frames; the check uses a view of the demo town (default: 960 540)",
    )
    frame.add_argument("--frame", type=Path, help="an image that gives the size, for the check")


def execute(options: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError("Exporting needs the packages onnx, onnxruntime and onnxscript.")
    from eagle_d2.data import read_image, town
    from eagle_d2.data.augmentation import resize
    from eagle_d2.data.images import check_size
    from eagle_d2.inference import Predictor
    from eagle_d2.inference.export import export_onnx
    from eagle_d2.storage import refuse_to_replace

    if options.output.suffix != ".onnx":
        raise InputError(f"{options.output}: the name must end in .onnx")
    refuse_to_replace([options.output], options.overwrite)
    if options.frame:
        frame = read_image(options.frame)
    else:
        width, height = (max(length, 0) for length in options.size)
        check_size("--size", height, width)
        frame = resize(town.render_view(0, "drone").image, (width, height))
    settings = dict(options.settings) | {"MODEL.DEVICE": "cpu", "SOLVER.AMP.ENABLED": False}
    check = export_onnx(Predictor(options.model, options.scale, settings), frame, options.output)
    print(
        f"Wrote {options.output}, for frames of {frame.shape[1]}x{frame.shape[0]}. "
        f"{check.agreement:.3%} of the pixels agree with PyTorch.\nA frame in float32 takes "
        f"{check.onnx_seconds:.3f} s in ONNX Runtime, and {check.torch_seconds:.3f} s in PyTorch."
    )
    return 0
