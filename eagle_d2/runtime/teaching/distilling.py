"""Training a small network to give the masks that a taught model gives."""

import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm, trange

from eagle_d2.classes import IGNORE
from eagle_d2.classes.scores import Scores, count_confusion
from eagle_d2.media import open_source
from eagle_d2.networks import Network
from eagle_d2.networks.pixel_losses import resized, resized_labels
from eagle_d2.spacing import evenly_spaced

from ..assembly import build_network
from ..predictor import Predictor
from ..scaled import ScaledSource
from ..settings import LOCAL, Settings, for_this_machine
from ..weights import Weights
from .features import Features, rescaled, scaled_size, zoomed
from .lesson import Taught
from .model_file import with_classes, write_model

_MOST_FRAMES, _HELD_OUT_EVERY = 40, 8
_BATCH, _CROP = 4, 320
_RATE, _BACKBONE_RATE, _WARM_UP = 2e-3, 3e-4, 20
_SCALE_JITTER, _COLOUR_JITTER = 0.25, 0.2


class _Frame(NamedTuple):
    image: Tensor  # (3, h, w) uint8, as the student sees it
    ids: Tensor  # (h, w) uint8: the teacher's


class Distilled(NamedTuple):
    model: Weights
    agreement: float  # mean IoU with the teacher on frames that were held out; NaN if too few


def distil(features: Features, taught: Taught, student: Weights, steps: int) -> Distilled:
    """`student` starts from its own weights, and keeps those of classes of the same names."""
    local = {key: features.settings[key] for key in LOCAL}
    stored = zoomed(student.settings, taught.zoom)
    model = with_classes(student, taught.model.classes, {}, stored)
    settings = for_this_machine(
        student.name, model.settings, {"MODEL.DEVICE": local["MODEL.DEVICE"]}
    )
    with tempfile.TemporaryDirectory() as folder:
        write_model(path := Path(folder, "teacher.safetensors"), taught.model)
        frames = list(_frames(features, Predictor(path, settings=local), taught, settings))
    held_out = frames[_HELD_OUT_EVERY // 2 :: _HELD_OUT_EVERY]
    del frames[_HELD_OUT_EVERY // 2 :: _HELD_OUT_EVERY]

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = build_network(settings | student.loading_settings(settings))
        assert network is not None
        student.load_into(network, fine_tune=True)
        _train(network.eval(), frames, steps)  # batch norms keep the statistics of many sites
    state = network.state_dict()
    model.tensors = {name: state[name].cpu() for name in student.tensors}
    return Distilled(model, _agreement(network, held_out))


def _frames(
    features: Features, teacher: Predictor, taught: Taught, settings: Settings
) -> Iterator[_Frame]:
    """Photos, and parts of maps."""
    stills = evenly_spaced(taught.stills, _MOST_FRAMES)
    for path in tqdm(stills, "Making masks", leave=False, disable=None):
        cores = [core for _, core in features.grid(path, taught.zoom).tiles]
        with open_source(path, features.bands) as source:
            segmentation = teacher.segmentation(source, teacher.scale_of(source))
            parts = [part for part in segmentation.parts() if any(map(part.overlap, cores))]
            size = scaled_size(source, settings)
            for part in evenly_spaced(parts, _MOST_FRAMES // len(stills)):
                box, piece = rescaled(part, source.size, size), segmentation.piece(part)
                scaled = ScaledSource(source, size, torch.device("cpu"))
                if piece is not None and box.area and (patch := scaled.read(box)) is not None:
                    ids = resized_labels(torch.from_numpy(piece.ids)[None], patch.maps)[0]
                    yield _Frame(patch.maps.round().clamp(0, 255).byte(), ids)


def _train(network: Network, frames: Sequence[_Frame], steps: int) -> None:
    groups = [
        {
            "params": [
                parameter
                for name, parameter in network.named_parameters()
                if parameter.requires_grad and name.startswith("backbone.") == in_backbone
            ],
            "lr": rate,
        }
        for in_backbone, rate in ((False, _RATE), (True, _BACKBONE_RATE))
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / _WARM_UP, 1) * (1 - step / steps)
    )
    scaler = torch.GradScaler(network.device.type, enabled=network.compute_dtype == torch.float16)
    crops = _crops(frames)
    for _ in trange(steps, desc="Distilling", leave=False, disable=None):
        batch = zip(*itertools.islice(crops, _BATCH), strict=True)
        images, labels = (torch.stack(part).to(network.device) for part in batch)
        losses = network.supervised_losses(network.outputs(images, network.target_view), labels)
        optimiser.zero_grad()
        scaler.scale(torch.stack([*losses.values()]).sum()).backward()
        scaler.step(optimiser)
        scaler.update()
        schedule.step()


def _crops(frames: Sequence[_Frame]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each holds a pixel of a class that is drawn evenly, so that rare ones are learned too."""
    random = np.random.default_rng(0)
    counts = np.array([np.bincount(ids.flatten(), minlength=IGNORE + 1) for _, ids in frames])
    side = min(_CROP, max(max(ids.shape) for _, ids in frames))
    while True:
        label = random.choice(np.flatnonzero(counts[:, :IGNORE].any(0)))
        odds = np.sqrt(counts[:, label])
        image, ids = frames[random.choice(len(frames), p=odds / odds.sum())]
        place = np.unravel_index(random.choice(np.flatnonzero(ids == label)), ids.shape)
        taken = round(side * math.exp(random.uniform(-_SCALE_JITTER, _SCALE_JITTER)))
        top, left = (
            np.clip(at - random.integers(taken), 0, max(length - taken, 0))
            for at, length in zip(place, ids.shape, strict=True)
        )
        image, ids = (maps[..., top : top + taken, left : left + taken] for maps in (image, ids))
        padding = (0, taken - ids.shape[1], 0, taken - ids.shape[0])
        image = F.pad(image[None].float(), padding, "replicate")
        image = F.interpolate(image, side, mode="bilinear", antialias=True)[0]
        ids = resized_labels(F.pad(ids, padding, value=IGNORE)[None], image)[0]
        gains = 1 + _COLOUR_JITTER * (random.uniform(-1, 1) + random.uniform(-0.3, 0.3, (3, 1, 1)))
        image = (image * torch.from_numpy(gains).float()).clamp(max=255)
        yield (image.flip(-1), ids.flip(-1)) if random.random() < 0.5 else (image, ids)


@torch.inference_mode()
def _agreement(network: Network, frames: Sequence[_Frame]) -> float:
    count = len(network.classes)
    confusion = np.zeros((count, count), np.int64)
    for image, ids in frames:
        answers = resized(network.predict_tiles(image[None].float()), ids)[0].argmax(0)
        confusion += count_confusion(ids.numpy(), answers.cpu().numpy(), count)
    return Scores(network.classes, confusion).mean_iou()
