"""A model as one ONNX graph, from a frame to its class indices."""

import json
import logging
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxscript import ir, optimizer
from torch import Tensor, nn

from eagle_d2.errors import InputError
from eagle_d2.storage import atomic_path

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
        self.model, self.segment = predictor.model, predictor.segment

    def forward(self, frame: Tensor) -> Tensor:
        return self.segment(frame)


def export_onnx(predictor: Predictor, frame: np.ndarray, path: Path) -> ExportCheck:
    """For frames of this one's size, with scaling and tiling. It is kept only if it agrees.

    The predictor must be on the CPU, without mixed precision.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    expected, torch_seconds = _timed(lambda: predictor(frame))
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore", category=FutureWarning):
            program = torch.onnx.export(
                _Pipeline(predictor).eval(),
                (torch.from_numpy(frame),),
                input_names=["frame"],
                output_names=["ids"],
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"This network cannot be exported to ONNX: {cause}") from error
    assert program is not None
    program.model.metadata_props["classes"] = json.dumps(predictor.classes)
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
        ids, onnx_seconds = _timed(lambda: session.run(None, {"frame": frame})[0])
        agreement = float((ids == expected).mean())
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
