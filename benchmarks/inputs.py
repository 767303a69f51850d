"""Configs and frames for the benchmarks. The frames come from the demo town."""

import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode

from eagle_d2.classes import ClassSet
from eagle_d2.config import load_config
from eagle_d2.data import Batch, town
from eagle_d2.data.augmentation import resize
from eagle_d2.media.video import VideoFrame, writing_video

from .harness import DEVICE

CONFIGS = Path(__file__).parent.parent / "configs"
_OUTPUT = tempfile.TemporaryDirectory()


def benchmark_config(name: str, overrides: dict[str, object]) -> CfgNode:
    settings = {
        "DATASETS.TRAIN": ("demo_car_train",),
        "DATASETS.TARGET": ("demo_drone_train",),
        "DATASETS.TEST": (),
        "OUTPUT_DIR": _OUTPUT.name,
    } | overrides
    return load_config(CONFIGS / name, [str(word) for pair in settings.items() for word in pair])


def town_frame(seed: int, height: int, width: int) -> town.Rendering:
    camera = town.Camera((0, -25, 25), 10 * seed, 45, 60, height, width)
    return town.render(town.Town(seed), camera)


def scaled_town_frame(height: int, width: int) -> np.ndarray:
    return resize(town_frame(0, 540, 960).image, (width, height))


def write_town_video(path: Path, count: int) -> None:
    frame = scaled_town_frame(540, 960)
    with writing_video(path, Fraction(25)) as write:
        for index in range(count):
            write(VideoFrame(np.roll(frame, 3 * index, 1), Fraction(index, 25)))


def town_batch(count: int, height: int, width: int, first_seed: int = 0) -> Batch:
    frames = [town_frame(first_seed + seed, height, width) for seed in range(count)]
    table = np.array([ClassSet().index_of(name) for name in town.CATEGORIES], np.uint8)
    images = torch.from_numpy(np.stack([frame.image for frame in frames])).permute(0, 3, 1, 2)
    labels = torch.from_numpy(np.stack([table[frame.labels] for frame in frames]))
    return Batch(images.contiguous(), labels).to(DEVICE)
