"""What share of a real training step goes to adaptation, and to waiting for data."""

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from detectron2.utils.events import EventStorage
from PIL import Image

from eagle_d2.adaptation import CrossView, Step
from eagle_d2.data import Batch
from eagle_d2.engine import Trainer
from eagle_d2.geodesic import GeodesicFlow

from .harness import DEVICE, Job, Row, race
from .inputs import benchmark_config, town_batch, town_frame

_PAPER_BATCH, _PAPER_CROP, _CLASS_COUNT = 16, 512, 7


def adaptation() -> Iterator[Row]:
    batches = [town_batch(_PAPER_BATCH, _PAPER_CROP, _PAPER_CROP, seed) for seed in (0, 100)]
    # One after the other: each holds 3.5 GB of bases, and the step all its activations.
    terms = race({"terms": partial(_adaptation_terms, *batches)}, 5, 1)["terms"]
    step = race({"step": partial(_whole_step, *batches)}, 1, 1)["step"]
    share = terms.seconds / step.seconds
    yield Row(
        "Both adaptation terms and the target subspace, paper's sizes",
        f"{terms.seconds:.2f} s",
        f"{step.seconds:.1f} s (whole step)",
        f"{share:.1%}",
        "3%",
        share < 0.03,
        {"terms": terms, "step": step},
    )


def _paper_trainer() -> Trainer:
    """With random subspaces of full rank: their content does not change the time."""
    trainer = Trainer(
        benchmark_config(
            "gta5_to_uavid/eagle_r101.yaml",
            {
                "MODEL.TIMM.WEIGHTS": "random",
                "SOLVER.MICRO_BATCH": 2 if DEVICE.type == "cpu" else 0,
            },
        )
    )
    method = trainer.methods["CrossView"]
    assert isinstance(method, CrossView)

    def basis(channels: int) -> torch.Tensor:
        length = channels * _PAPER_CROP**2
        return torch.randn(length, method.options.SUBSPACE_DIM, device=DEVICE).div_(length**0.5)

    method.image_metric = GeodesicFlow(basis(3), basis(3))
    method.source_label_basis = basis(_CLASS_COUNT)
    return trainer


def _adaptation_terms(source: Batch, target: Batch) -> Job:
    trainer = _paper_trainer()
    size = _PAPER_CROP // 4
    logits = torch.randn(_PAPER_BATCH, _CLASS_COUNT, size, size, device=DEVICE, requires_grad=True)

    def terms() -> None:
        step = Step(trainer.model, source, target, 1)
        step.target_probabilities = logits.softmax(1)  # the network's pass is the rest of the step
        scalars = trainer.methods["CrossView"].losses(step)
        (scalars["loss_geo_image"] + scalars["loss_geo_prompt"]).backward()

    return terms


def _whole_step(source: Batch, target: Batch) -> Job:
    trainer = _paper_trainer()

    def step() -> None:
        with EventStorage():
            trainer.optimise(source, target)

    return step


def data_waiting() -> Iterator[Row]:
    cases = {
        "960x540 PNG frames": (540, 960, 300),
        "4K PNG frames": (2160, 3840, 300),
        "4K PNG frames that are not cached": (2160, 3840, 0),
    }
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as directory:
            waits, steps = _train_on_frames(Path(directory), *case)
        share = sum(waits) / sum(steps)
        yield Row(
            f"Waiting for data, {name}",
            f"{1000 * statistics.mean(waits):.1f} ms",
            f"{statistics.mean(steps):.2f} s (step of street_to_uavid/eagle)",
            f"{share:.1%}",
            "5%",
            share < 0.05,
            {"waits": waits, "steps": steps},
        )


def _train_on_frames(
    directory: Path, height: int, width: int, cached_frames: int
) -> tuple[list[float], list[float]]:
    random = np.random.default_rng(0)
    for seed in range(4):
        # Sensor noise makes the files as large and as slow to decode as a camera's.
        image = Image.fromarray(town_frame(seed, 540, 960).image).resize((width, height))
        noisy = np.asarray(image) + random.normal(0, 2, (height, width, 3))
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(directory / f"{seed}.png")
    overrides = {
        "DATASETS.CUSTOM": [{"NAME": "frames", "IMAGES": str(directory)}],
        "DATASETS.TARGET": ("frames",),
        "DATALOADER.CACHED_FRAMES": cached_frames,
        "SOLVER.MAX_ITER": 20,
        "ADAPTATION.METHODS": ("CrossView",),
        "OUTPUT_DIR": directory / ".run",
    }
    trainer = Trainer(benchmark_config("street_to_uavid/eagle.yaml", overrides))
    trainer.train()
    # The first steps start the workers, and drain what they had read ahead.
    waits, steps = (
        [seconds for seconds, step in trainer.storage.history(name).values() if step >= 5]
        for name in ("data_time", "time")
    )
    return waits, steps
