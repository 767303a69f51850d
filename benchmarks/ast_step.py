"""AST's adaptation step against the same four streams and losses without its transforms."""

from collections.abc import Iterator
from functools import partial

import torch
from detectron2.utils.events import EventStorage

from eagle_d2.adaptation import ADAPTATION_REGISTRY, AST
from eagle_d2.data import CropStream
from eagle_d2.engine import Trainer
from eagle_d2.modeling import Segmenter
from eagle_d2.networks import Outputs

from .harness import Job, Row, race
from .inputs import benchmark_config, town_batch

_CONFIGS = {
    "kitti_to_camvid/ast.yaml": (4, 9),
    "gta5_to_cdriving/ast.yaml": (1, 3),
}  # batch, rounds


@ADAPTATION_REGISTRY.register()
class PlainStreams(AST):
    def before_step(
        self, model: Segmenter, source: CropStream, target: CropStream, progress: float
    ) -> None:
        self.stage = len(self.options.STAGES)

    def run_streams(
        self, model: Segmenter, source: torch.Tensor, target: torch.Tensor
    ) -> list[Outputs]:
        outputs = model.outputs(torch.stack([source, target] * 2, 1).flatten(0, 1), "")
        return [{name: part[stream::4] for name, part in outputs.items()} for stream in range(4)]


def ast_step() -> Iterator[Row]:
    for config, (batch_size, rounds) in _CONFIGS.items():
        jobs = {name: partial(_step, config, batch_size, name) for name in ("AST", "PlainStreams")}
        results = race(jobs, rounds, warm_up=1)
        ours, plain = (results[name].seconds for name in jobs)
        yield Row(
            f"AST's step, {config}, batch {batch_size}",
            f"{ours:.2f} s",
            f"{plain:.2f} s (four plain streams)",
            f"{ours / plain:.2f}x the time",
            "1.2x",
            ours <= 1.2 * plain,
            results,
        )


def _step(config: str, batch_size: int, method: str) -> Job:
    overrides = {
        "MODEL.TIMM.WEIGHTS": "random",
        "ADAPTATION.METHODS": (method,),
        "ADAPTATION.AST.PAIRS": "random",
        "DATASETS.TRAIN": ("demo_drone_val",),  # few frames, as the prototype is of no matter
        "DATASETS.TARGET": ("demo_drone_val",),
        "SOLVER.IMS_PER_BATCH": batch_size,
    }
    trainer = Trainer(benchmark_config(config, overrides))
    assert trainer.target is not None
    trainer.iter = trainer.max_iter - 1
    trainer.methods[method].before_step(trainer.model, trainer.source, trainer.target, 1)
    height, width = trainer.cfg.INPUT.CROP.SIZE
    batches = [town_batch(batch_size, height, width, seed) for seed in (0, 100)]

    def step() -> None:
        with EventStorage():
            trainer.optimise(*batches)

    return step
