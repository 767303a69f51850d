"""Frames as tensors: endless streams of training crops, and whole test frames."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from .augmentation import RandomCrop
from .catalog import Frame, get_dataset
from .check import frames_key
from .classes import IGNORE, ClassSet
from .frame_cache import large_images, read_cached
from .images import read_image
from .pasting import Pasting
from .scaling import WorkingScale


class Batch(NamedTuple):
    images: Tensor  # (B, 3, H, W) uint8 RGB
    # (B, H, W) uint8 class indices. An unlabelled frame is 0 throughout, with IGNORE on padding.
    labels: Tensor

    @property
    def valid(self) -> Tensor:
        return self.labels != IGNORE

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


@dataclass
class CropStream(Dataset[Batch]):
    """Training crops, epoch after shuffled epoch.

    A crop depends only on the seed and its position in the stream. So neither the number of
    workers or processes, nor a resume, changes what a step sees.
    """

    frames: list[Frame]
    classes: ClassSet
    crop: RandomCrop
    seed: tuple[int, ...]
    workers: int = 0
    cached_images: frozenset[str] = frozenset()
    pool_size: int = 0  # if set, only this many crops recur, the same ones under any seed
    pasting: Pasting | None = None
    objects: Sequence[np.ndarray] = ()  # to paste
    _pool: dict[int, Batch] = field(default_factory=dict, init=False)

    @classmethod
    def source(cls, cfg: CfgNode) -> "CropStream":
        frames, classes = [], ClassSet.from_config(cfg)
        for name in cfg.DATASETS.TRAIN:
            listed = get_dataset(name).frames(labelled=True)
            if cfg.DATASETS.IGNORE_MIXED_LABELS and listed and listed[0].label_format:
                label_format = listed[0].label_format.without_mixed(classes)
                listed = [frame._replace(label_format=label_format) for frame in listed]
            frames += listed
        stream = cls._from_config(cfg, frames, labelled_crop(cfg, cfg.INPUT.MIN_SIZE_TRAIN), 1)
        stream.pasting = Pasting.from_config(cfg)
        if stream.pasting:
            stream.objects = stream.pasting.cut_out(frames, classes)
        return stream

    @classmethod
    def target(cls, cfg: CfgNode) -> "CropStream":
        """Its frames hold no label path, so no label can be opened."""
        datasets = map(get_dataset, cfg.DATASETS.TARGET)
        frames = [frame for dataset in datasets for frame in dataset.frames(labelled=False)]
        crop = replace(labelled_crop(cfg, cfg.INPUT.MIN_SIZE_TARGET), colour_jitter=0, rotation=0)
        return cls._from_config(cfg, frames, crop, 0)

    @classmethod
    def _from_config(
        cls, cfg: CfgNode, frames: list[Frame], crop: RandomCrop, number: int
    ) -> "CropStream":
        classes, options = ClassSet.from_config(cfg), cfg.DATALOADER
        cached = large_images(frames, options.CACHED_FRAMES)
        seed = (cfg.SEED, number)
        return cls(frames, classes, crop, seed, options.NUM_WORKERS, cached, options.CROP_POOL)

    def __getitem__(self, position: int) -> Batch:
        """One crop, without the batch dimension."""
        if not self.pool_size:
            return self._cut(self.seed, position)
        index = _shuffled(self.seed, position, self.pool_size)
        if index not in self._pool:
            self._pool[index] = self._cut((0, *self.seed[1:]), index)
        return self._pool[index]

    def _cut(self, seed: tuple[int, ...], position: int) -> Batch:
        frame = self.frames[_shuffled(seed, position, len(self.frames))]
        read = read_cached if frame.image in self.cached_images else Frame.read
        image, labels = read(frame, self.classes)
        if labels is None:
            labels = np.zeros(image.shape[:2], np.uint8)
        random = np.random.default_rng([*seed, 1, position])
        image, labels = self.crop(image, labels, random)
        if self.pasting:
            image, labels = self.pasting(image, labels, self.objects, random)
        planes = np.ascontiguousarray(image.transpose(2, 0, 1))
        return Batch(torch.from_numpy(planes), torch.from_numpy(labels.copy()))

    def batches(self, global_size: int, first_step: int = 0) -> Iterator[Batch]:
        """This process's share of every batch from `first_step` on."""
        share = global_size // comm.get_world_size()
        starts = itertools.count(first_step * global_size + comm.get_rank() * share, global_size)
        return self._load(range(start, start + share) for start in starts)

    def one_epoch(self, batch_size: int) -> Iterator[Batch]:
        return self._load(itertools.batched(range(len(self.frames)), batch_size))

    def cache_key(self) -> tuple[Any, ...]:
        return (
            frames_key(self.frames),
            self.classes,
            self.crop,
            self.seed,
            self.pool_size,
            self.pasting,
        )

    def _load(self, positions: Iterable[Sequence[int]]) -> Iterator[Batch]:
        loader = DataLoader(
            self,
            batch_sampler=(list(batch) for batch in positions),
            num_workers=self.workers,
            pin_memory=torch.cuda.is_available(),
        )
        return iter(loader)


def labelled_crop(cfg: CfgNode, short_edge: Sequence[int]) -> RandomCrop:
    return RandomCrop(
        size=tuple(cfg.INPUT.CROP.SIZE),
        short_edge=(min(short_edge), max(short_edge)),
        flip=cfg.INPUT.RANDOM_FLIP == "horizontal",
        colour_jitter=cfg.INPUT.COLOUR_JITTER,
        rotation=cfg.INPUT.ROTATION,
        rotation_share=cfg.INPUT.ROTATION_SHARE,
    )


def _shuffled(seed: tuple[int, ...], position: int, count: int) -> int:
    epoch, offset = divmod(position, count)
    return int(_epoch_order(seed, epoch, count)[offset])


@lru_cache(maxsize=8)
def _epoch_order(seed: tuple[int, ...], epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([*seed, 0, epoch]).permutation(count)


@dataclass
class _TestInputs(Dataset[list[dict[str, Any]]]):
    paths: list[str]
    view: str
    scale: WorkingScale

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> list[dict[str, Any]]:
        image = torch.from_numpy(read_image(self.paths[index]))
        height, width = image.shape[:2]
        record = {"file_name": self.paths[index], "height": height, "width": width}
        return [record | {"image": self.scale.apply(image), "view": self.view}]


def build_test_loader(cfg: CfgNode, name: str) -> DataLoader[list[dict[str, Any]]]:
    """This process's share of a data set, as batches of one Detectron2 input dict."""
    dataset = get_dataset(name)
    paths = [frame.image for frame in dataset.frames(labelled=True)]
    from_source_view = dataset.view == cfg.DATASETS.SOURCE_VIEW
    inputs = _TestInputs(
        paths[comm.get_rank() :: comm.get_world_size()],
        cfg.DATASETS.SOURCE_VIEW if from_source_view else cfg.DATASETS.TARGET_VIEW,
        WorkingScale.from_config(cfg),
    )
    return DataLoader(inputs, batch_size=None, num_workers=cfg.DATALOADER.NUM_WORKERS)
