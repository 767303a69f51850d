"""A whole `predict` of 1080p video, against SegFormer-B0 in the same loop."""

import tempfile
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from eagle_d2.data.dataset import datasets_root
from eagle_d2.media.video import VideoFrame, writing_video
from eagle_d2.runtime import Predictor
from eagle_d2.runtime.job import FolderJob
from eagle_d2.runtime.request import Request

from .clips import RATE, write_full_hd
from .command import run_predict
from .harness import Job, Row, race
from .inputs import scaled_town_frame

_FAST = "street_to_uavid/fast"
_INPUT = (1, 3, 540, 960)  # what `fast` is given of a 1080p frame
_RACED_FRAMES, _COMMAND_FRAMES = 150, 900

Engine = Callable[[np.ndarray], np.ndarray]


class _Segformer(nn.Module):
    """Its weights are random, which takes the same time."""

    def __init__(self) -> None:
        from transformers import SegformerConfig, SegformerForSemanticSegmentation

        super().__init__()
        self.model = SegformerForSemanticSegmentation(SegformerConfig(num_labels=7))

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images / 64 - 2).logits.softmax(1)


def _openvino(path: Path) -> Engine:
    import openvino

    model = openvino.Core().compile_model(path, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
    return lambda images: model(images)[0]


def _onnx_runtime(path: Path) -> Engine:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # as others need cores
    session = onnxruntime.InferenceSession(path, options)
    return lambda images: session.run(None, {"images": images})[0]


_ENGINES = {"OpenVINO": _openvino, "ONNX Runtime": _onnx_runtime}


def _one_pass(engine: str, graph: Path) -> Job:
    return partial(_ENGINES[engine](graph), np.zeros(_INPUT, np.float32))


def _predicting(clip: Path, peer: tuple[str, Path] | None = None, single: bool = False) -> Job:
    predictor, request = Predictor(_FAST), Request(overwrite=True, single_frames=single)
    if peer:
        engine = _ENGINES[peer[0]](peer[1])
        predictor.engine = lambda tiles: torch.from_numpy(
            engine(tiles.float().contiguous().numpy())
        )
    return lambda: FolderJob([clip], clip.with_name("out"), request).run(predictor)


def _clips() -> list[Path]:
    if not (paths := sorted((datasets_root() / "sites/videos").glob("*.mp4"))):
        raise FileNotFoundError("DETECTRON2_DATASETS lacks sites/videos.")
    return paths


def against_segformer() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        graph, clip = Path(directory, "segformer.onnx"), Path(directory, "clip.mp4")
        write_full_hd(_clips()[-1], clip, _RACED_FRAMES)
        torch.onnx.export(_Segformer().eval(), (torch.zeros(_INPUT),), graph, verbose=False)
        passes = race({name: partial(_one_pass, name, graph) for name in _ENGINES}, 5)
        engine = min(passes, key=lambda name: passes[name].seconds)
        peers = {"every frame": True, "our key frames": False}
        jobs = {"ours": partial(_predicting, clip)}
        jobs |= {name: partial(_predicting, clip, (engine, graph), peers[name]) for name in peers}
        results = race(jobs, rounds=3, warm_up=0)
    ours = _RACED_FRAMES / results["ours"].seconds
    for name, is_single in peers.items():
        theirs = _RACED_FRAMES / results[name].seconds
        yield Row(
            f"1080p video, fast, against SegFormer-B0 on {engine}, on {name}",
            f"{ours:.1f} frames/s",
            f"{theirs:.1f} frames/s",
            f"{ours / theirs:.2f}x",
            "2x" * is_single,
            ours >= 2 * theirs,
            results | passes,
        )


def real_time() -> Iterator[Row]:
    """Whole commands, with their start-up."""
    with tempfile.TemporaryDirectory() as directory:
        clip = Path(directory, "clip.mp4")
        for source in _clips():
            write_full_hd(source, clip, _COMMAND_FRAMES)
            for flags in ([], ["--save", "objects"]):
                run = run_predict([clip, "--model", _FAST, *flags], Path(directory, "out"))
                rate = _COMMAND_FRAMES / run.seconds
                title = " ".join([f"predict {source.stem} at 1080p, fast", *flags])
                ours, target = f"{rate:.1f} frames/s, {run.gigabytes:.2f} GB", f"{RATE} frames/s"
                yield Row(title, ours, "", "", "" if flags else target, rate >= RATE, run._asdict())


def an_hour() -> Iterator[Row]:
    """Its frames are small, so whatever grows with their number stands out."""
    image, runs = scaled_town_frame(54, 96), {}
    with tempfile.TemporaryDirectory() as directory:
        for minutes in (1, 60):
            with writing_video(clip := Path(directory, "clip.mp4"), Fraction(RATE)) as write:
                for number in range(60 * RATE * minutes):
                    write(VideoFrame(np.roll(image, number // 8, 1), Fraction(number, RATE)))
            arguments = [clip, "--model", _FAST, "--scale", 1]
            runs[f"{minutes} min"] = run_predict(arguments, Path(directory, "out")).gigabytes
    short, long = runs.values()
    ours, against = f"{long:.2f} GB", f"{short:.2f} GB (a minute)"
    yield Row("predict an hour of video", ours, against, "", "flat", long < 1.2 * short, runs)
