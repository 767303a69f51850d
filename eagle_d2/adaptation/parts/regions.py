"""Regions as a frozen encoder sees them, and a class-balanced bank of labelled ones.

Shapes: D is the length of a region's features, M the number of regions, C that of the classes.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from eagle_d2.data import Batch, CropStream
from eagle_d2.distributed import computed_once
from eagle_d2.errors import InputError
from eagle_d2.networks.backbones import TimmStages
from eagle_d2.networks.pixel_losses import one_hot
from eagle_d2.networks.precision import autocast
from eagle_d2.storage import cached_tensors, checksum

_PURITY = 0.6  # the share of a region that one class must fill for it to join the bank
_BATCH_SIZE = 8


class RegionEncoder:
    """A region is a cell of its last map. It is no module, so it stays out of checkpoints."""

    def __init__(
        self, name: str, weights: str, size: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        with torch.random.fork_rng(devices=[]):  # a resumed run must get the same random weights
            torch.default_generator.manual_seed(0)
            self._backbone = TimmStages(name=name, weights=weights, frozen=True)
        self.key = (name, checksum(self._backbone.state_dict()), size, dtype)
        self._backbone.to(device)
        self._size, self._dtype, self.device = size, dtype, device

    @torch.no_grad()
    def __call__(self, images: Tensor, cached: bool = False) -> Tensor:
        """(B, h, w, D) float32. Images are enlarged until their short edge has the given size."""
        if (factor := self._size / min(images.shape[2:])) > 1:
            size = [round(length * factor) for length in images.shape[2:]]
            images = F.interpolate(images.float(), size, mode="bilinear")
        with autocast(self.device, self._dtype):
            *_, last = self._backbone(images, cached).values()
        return last[:, -self._backbone.block_channels :].permute(0, 2, 3, 1).float()


class Bank(NamedTuple):
    features: Tensor  # (M, D)
    labels: Tensor  # (M, C): the share of each class in the region
    crops: Tensor  # (M,): the number of the crop that it was cut from
    class_shares: Tensor  # (C,) in the crops as a whole


def street_bank(encoder: RegionEncoder, source: CropStream, crops: int, size: int) -> Bank:
    """Up to `size` regions of each class, drawn at random from that many crops."""
    source = _fixed(source)

    def compute() -> dict[str, Tensor]:
        random, class_count = torch.Generator().manual_seed(0), len(source.classes)
        totals, kept = torch.zeros(class_count), list[Tensor]()
        for number, (batch, features) in enumerate(_encoded(encoder, source, crops, "street")):
            labels = _pooled(one_hot(batch.labels, class_count), features)
            totals += labels.sum(0)
            cells = features.shape[1:3].numel()
            origins = torch.arange(len(labels)) // cells + number * _BATCH_SIZE
            lots = torch.rand(len(labels), generator=random)
            found = [features.flatten(0, 2), labels, origins, lots]
            kept = [*map(torch.cat, zip(kept, found, strict=True))] if kept else found
            # Each class keeps the regions with the lowest lots, which is an even draw of all.
            order = kept[-1].argsort()
            chosen = torch.cat([order[pure][:size] for pure in (kept[1][order] > _PURITY).T])
            kept = [part[chosen] for part in kept]
        features, labels, origins, _ = kept
        return Bank(features, F.normalize(labels, 1), origins, F.normalize(totals, 1, 0))._asdict()

    key = ("bank", encoder.key, _key(source), crops, size)
    bank = Bank(**computed_once(lambda: cached_tensors("regions", key, compute)))
    if len(bank.crops.unique()) < 2:
        raise InputError(
            f"Of {crops} labelled crops, fewer than two have a region that is mostly of one class. "
            "RegionCrossView needs dense labels."
        )
    return bank


def drone_regions(encoder: RegionEncoder, target: CropStream, crops: int, count: int) -> Tensor:
    """(M, D): about `count` regions, drawn at random from that many crops."""
    target = _fixed(target)

    def compute() -> dict[str, Tensor]:
        random, parts = torch.Generator().manual_seed(0), []
        for batch, features in _encoded(encoder, target, crops, "drone"):
            is_shown = _pooled(batch.valid[:, None].float(), features)[:, 0] > 0
            shown = features.flatten(0, 2)[is_shown]
            share = math.ceil(count * len(features) / crops)
            parts.append(shown[torch.randperm(len(shown), generator=random)[:share]])
        return {"features": torch.cat(parts)}

    key = ("drone", encoder.key, _key(target), crops, count)
    return computed_once(lambda: cached_tensors("regions", key, compute)["features"])


def _fixed(stream: CropStream) -> CropStream:
    """Runs that differ only in SEED, or in their other methods, then share the result."""
    return dataclasses.replace(stream, seed=(0,), sampler=None, pool_size=0, depth_files=None)


def _key(stream: CropStream) -> tuple[object, ...]:
    return stream.cache_key(), [use.chance for use in stream.uses.values()]


def _encoded(
    encoder: RegionEncoder, stream: CropStream, crops: int, name: str
) -> Iterator[tuple[Batch, Tensor]]:
    """Both on the CPU."""
    positions = list(itertools.batched(range(crops), _BATCH_SIZE))
    with closing(stream.load(positions)) as batches:
        for batch in tqdm(batches, f"Regions of {name} crops", len(positions), False, disable=None):
            yield batch, encoder(batch.images.to(encoder.device)).cpu()


def _pooled(maps: Tensor, features: Tensor) -> Tensor:
    """(M, C): the mean of (B, C, H, W) over each region."""
    return F.interpolate(maps, features.shape[1:3], mode="area").permute(0, 2, 3, 1).flatten(0, 2)
