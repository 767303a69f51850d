"""A model as one ONNX graph, from a frame to its class indices."""

import json
import logging
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from onnxscript import ir, optimizer
from torch import Tensor, nn

from eagle_d2.errors import InputError
from eagle_d2.storage import atomic_path

from .pipeline import top_classes
from .predictor import Predictor

LEAST_AGREEMENT = 0.999


@dataclass
class ExportCheck:
    agreement: float  # the share of pixels on which ONNX Runtime and PyTorch agree, in float32
    onnx_seconds: float
    torch_seconds: float


class _Pipeline(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.network, self.predictor = predictor.network, predictor

    def forward(self, frame: Tensor) -> Tensor:
        predictor, size = self.predictor, (frame.shape[0], frame.shape[1])
        bands = predictor.tiling.predict(predictor.scale.apply(frame), predictor.engine, size)
        return torch.cat([top_classes(band, predictor.indices) for band in bands])


def export_onnx(predictor: Predictor, frame: np.ndarray, path: Path) -> ExportCheck:
    """For camera frames of this one's size, with their scaling and tiling."""
    metadata = {"classes": json.dumps(predictor.classes)}
    return write_checked(
        _Pipeline(predictor), {"frame": torch.from_numpy(frame)}, "ids", metadata, path
    )


def made_up_frame(height: int, width: int) -> np.ndarray:
    """(H, W, 3) uint8: coloured patches of many sizes, in which a model finds several classes."""
    generator = np.random.default_rng(0)
    layers = [
        cv2.resize(
            generator.uniform(-1, 1, (cells, cells, 3)),
            (width, height),
            interpolation=cv2.INTER_NEAREST,
        )
        for cells in (5, 23, 97, 401)
    ]
    return (120 + 70 * layers[0] + 30 * layers[1] + 10 * sum(layers[2:])).astype(np.uint8)


def write_checked(
    module: nn.Module,
    example: dict[str, Tensor],
    output: str,
    metadata: dict[str, str],
    path: Path,
    any_batch: bool = False,
) -> ExportCheck:
    """The file is kept only if it agrees with the module, which must be in float32 on the CPU.

    The output is class indices, or else probabilities (N, C, H, W).
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    arguments, feed = tuple(example.values()), {name: x.numpy() for name, x in example.items()}
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore", category=FutureWarning):
            expected, torch_seconds = _timed(lambda: module.eval()(*arguments).numpy())
            program = torch.onnx.export(
                module,
                arguments,
                input_names=list(example),
                output_names=[output],
                dynamic_shapes=({0: "batch"},) if any_batch else None,
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"This network cannot be exported to ONNX: {cause}") from error
    assert program is not None
    program.model.metadata_props.update(metadata)
    for node in program.model.graph.all_nodes():
        if node.op_type == "Resize" and node.attributes.get_int("antialias"):
            # The exporter leaves out how torch's anti-aliasing treats borders and cubics.
            node.attributes.add(ir.AttrInt64("exclude_outside", 1))
            node.attributes.add(ir.AttrFloat32("cubic_coeff_a", -0.5))
    # Not the full optimiser: one of its rewrites breaks the blending of tiles.
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with atomic_path(path) as partial:
        program.save(partial, external_data=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(partial, options, ["CPUExecutionProvider"])
        given, onnx_seconds = _timed(lambda: session.run(None, feed)[0])
        alike = given == expected if given.ndim == 2 else np.abs(given - expected).max(1) < 0.01
        agreement = float(alike.mean())
        if agreement < LEAST_AGREEMENT:
            raise InputError(
                f"ONNX Runtime and PyTorch agree on only {agreement:.3%} of the pixels, "
                f"so {path} was not written."
            )
    return ExportCheck(agreement, onnx_seconds, torch_seconds)


def _timed(job: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    """The median of up to five calls, and no more of them once three seconds are spent."""
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < 3:
        started = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - started)
    return result, statistics.median(seconds)
