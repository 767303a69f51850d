"""Our closed-set Mask2Former against `transformers`', with the same weights and inputs."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from detectron2.utils.events import EventStorage
from torch import Tensor, nn
from transformers import Mask2FormerImageProcessor

from eagle_d2.data import Batch
from eagle_d2.engine import Trainer
from eagle_d2.networks.precision import autocast

from .harness import DEVICE, Contender, Job, Measurement, Row, race, shortlist
from .inputs import benchmark_config, town_batch
from .peer import build_peer, peer_state_dict, peer_targets
from .released import predicting

_CLASS_COUNT = 7
_INFERENCE_PRECISIONS = ("float32", "bfloat16 autocast", "bfloat16 weights")
_FORMATS = {"contiguous": torch.contiguous_format, "channels last": torch.channels_last}


def training() -> Iterator[Row]:
    batch = town_batch(2, 512, 512)
    peers = {"peer as installed": True, "peer with our allocator setting": False}
    precisions = ("float32", "bfloat16 autocast")
    with _best_peers(partial(_peer_training, batch), precisions) as variants:
        for peer_name, stock_allocator in peers.items():
            results, variant = _race_peer(partial(_our_training, batch), variants, stock_allocator)
            yield _speed_row(f"Mask2Former training step, {peer_name}", results, variant)
            ours, peer = results["ours"].megabytes, results["peer"].megabytes
            yield Row(
                f"Mask2Former training memory, {peer_name}",
                f"{ours:.0f} MB",
                f"{peer:.0f} MB ({variant})",
                f"{ours / peer:.2f}x",
                "0.6x",
                ours <= 0.6 * peer,
                results,
            )


def inference() -> Iterator[Row]:
    for height, width in ((512, 512), (540, 960)):
        image = town_batch(1, height, width).images[0]
        with _best_peers(partial(_peer_inference, image), _INFERENCE_PRECISIONS) as variants:
            results, variant = _race_peer(partial(_our_inference, image), variants)
        yield _speed_row(f"Mask2Former inference, {width}x{height}", results, variant)


def fast_model() -> Iterator[Row]:
    """The zoo's student through `Predictor`, which is another network than the peer's."""
    image = town_batch(1, 540, 960).images[0]
    ours = partial(predicting, "street_to_uavid/fast", 540, 960)
    with _best_peers(partial(_peer_inference, image), _INFERENCE_PRECISIONS) as variants:
        yield _speed_row("street_to_uavid/fast, 960x540", *_race_peer(ours, variants), goal=10)


@contextmanager
def _best_peers(
    peer: Callable[..., Job], precisions: tuple[str, ...]
) -> Iterator[dict[str, Contender]]:
    with tempfile.TemporaryDirectory() as directory:
        weights = Path(directory) / "weights.pth"
        torch.manual_seed(0)
        torch.save(peer_state_dict(build_model(_config())), weights)
        yield shortlist(
            {
                f"{precision}, {layout}": partial(peer, weights, precision, layout)
                for precision, layout in itertools.product(precisions, _FORMATS)
            }
        )


def _race_peer(
    ours: Contender, variants: dict[str, Contender], stock_allocator: bool = False
) -> tuple[dict[str, Measurement], str]:
    stock = variants.keys() if stock_allocator else ()
    results = race({"ours": ours} | variants, rounds=9, stock_allocator=stock)
    best = min(variants, key=lambda name: results[name].seconds)
    return {"ours": results["ours"], "peer": results[best]}, best


def _speed_row(name: str, results: dict[str, Measurement], variant: str, goal: int = 2) -> Row:
    ours, peer = results["ours"].seconds, results["peer"].seconds
    against = f"{peer:.3f} s ({variant})"
    return Row(
        name,
        f"{ours:.3f} s",
        against,
        f"{peer / ours:.2f}x faster",
        f"{goal}x",
        peer >= goal * ours,
        results,
    )


def _config() -> CfgNode:
    return benchmark_config(
        "Base-Paper.yaml",
        {
            "MODEL.TIMM.NAME": "resnet50.a1_in1k",
            "MODEL.PROMPTS.ENABLED": False,
            "MODEL.MASK_FORMER.FOCAL_LOSS": False,
            "MODEL.MASK_FORMER.CLASS_WEIGHT": 2.0,
            "MODEL.MASK_FORMER.MASK_WEIGHT": 5.0,
            "MODEL.MASK_FORMER.UNCERTAIN_POINT_SHARE": 0.75,
            "ADAPTATION.METHODS": (),
            "TEST.TILE_SIZE": 0,
        },
    )


def _our_training(batch: Batch) -> Job:
    trainer = Trainer(_config())

    def step() -> None:
        with EventStorage():
            trainer.optimise(batch, None)

    return step


def _our_inference(image: Tensor) -> Job:
    model = build_model(_config()).eval()

    @torch.inference_mode()
    def predict() -> Tensor:
        return model([{"image": image}])[0]["sem_seg"].max(0).indices

    return predict


def _load_peer(weights: Path, precision: str, layout: str) -> nn.Module:
    peer = build_peer(_config(), _CLASS_COUNT)
    peer.load_state_dict(torch.load(weights, weights_only=True))
    dtype = torch.bfloat16 if precision == "bfloat16 weights" else torch.float32
    return peer.to(DEVICE, dtype, memory_format=_FORMATS[layout])


def _peer_pixels(images: Tensor, peer: nn.Module, layout: str) -> Tensor:
    """Prepared outside the timing, although ours normalises inside it."""
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    pixels = (images / 255 - mean.to(DEVICE)) / deviation.to(DEVICE)
    return pixels.to(next(peer.parameters()).dtype, memory_format=_FORMATS[layout])


def _peer_autocast(precision: str) -> torch.autocast:
    return autocast(DEVICE, torch.bfloat16 if precision == "bfloat16 autocast" else torch.float32)


def _peer_training(batch: Batch, weights: Path, precision: str, layout: str) -> Job:
    peer, solver = _load_peer(weights, precision, layout), _config().SOLVER
    pixels, targets = _peer_pixels(batch.images, peer, layout), peer_targets(batch.labels)
    optimizer = torch.optim.AdamW(
        peer.parameters(), solver.BASE_LR * solver.BACKBONE_MULTIPLIER, fused=True
    )

    def step() -> None:
        with _peer_autocast(precision):
            loss = peer(pixel_values=pixels, **targets).loss
        loss.backward()
        nn.utils.clip_grad_norm_(peer.parameters(), solver.MAX_GRADIENT_NORM, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    return step


def _peer_inference(image: Tensor, weights: Path, precision: str, layout: str) -> Job:
    peer = _load_peer(weights, precision, layout).eval()
    pixels, processor = _peer_pixels(image[None], peer, layout), Mask2FormerImageProcessor()

    @torch.inference_mode()
    def predict() -> object:
        with _peer_autocast(precision):
            outputs = peer(pixel_values=pixels)
            return processor.post_process_semantic_segmentation(outputs, [tuple(image.shape[1:])])

    return predict
