"""Frames as tensors: endless streams of training crops, and whole test frames."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from .augmentation import RandomCrop, resize
from .catalog import Frame, get_dataset
from .check import frames_key
from .classes import IGNORE, ClassSet
from .frame_cache import large_images, read_cached
from .images import read_image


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

    @classmethod
    def source(cls, cfg: CfgNode) -> "CropStream":
        return cls._from_config(cfg, cfg.DATASETS.TRAIN, cfg.INPUT.MIN_SIZE_TRAIN, labelled=True)

    @classmethod
    def target(cls, cfg: CfgNode) -> "CropStream":
        """Its frames hold no label path, so no label can be opened."""
        short_edge = cfg.INPUT.MIN_SIZE_TARGET
        return cls._from_config(cfg, cfg.DATASETS.TARGET, short_edge, labelled=False)

    @classmethod
    def _from_config(
        cls, cfg: CfgNode, names: Sequence[str], short_edge: Sequence[int], labelled: bool
    ) -> "CropStream":
        crop = RandomCrop(
            size=tuple(cfg.INPUT.CROP.SIZE),
            short_edge=(min(short_edge), max(short_edge)),
            flip=cfg.INPUT.RANDOM_FLIP == "horizontal",
            colour_jitter=cfg.INPUT.COLOUR_JITTER if labelled else 0,
            rotation=cfg.INPUT.ROTATION if labelled else 0,
        )
        frames = [frame for name in names for frame in get_dataset(name).frames(labelled)]
        seed = (cfg.SEED, int(labelled))
        cached = large_images(frames, cfg.DATALOADER.CACHED_FRAMES)
        return cls(
            frames, ClassSet.from_config(cfg), crop, seed, cfg.DATALOADER.NUM_WORKERS, cached
        )

    def __getitem__(self, position: int) -> Batch:
        """One crop, without the batch dimension."""
        epoch, offset = divmod(position, len(self.frames))
        frame = self.frames[_epoch_order(self.seed, epoch, len(self.frames))[offset]]
        read = read_cached if frame.image in self.cached_images else Frame.read
        image, labels = read(frame, self.classes)
        if labels is None:
            labels = np.zeros(image.shape[:2], np.uint8)
        image, labels = self.crop(image, labels, np.random.default_rng([*self.seed, 1, position]))
        return Batch(_image_tensor(image), torch.from_numpy(labels.copy()))

    def batches(self, global_size: int, first_step: int = 0) -> Iterator[Batch]:
        """This process's share of every batch from `first_step` on."""
        share = global_size // comm.get_world_size()
        starts = itertools.count(first_step * global_size + comm.get_rank() * share, global_size)
        return self._load(range(start, start + share) for start in starts)

    def one_epoch(self, batch_size: int) -> Iterator[Batch]:
        return self._load(itertools.batched(range(len(self.frames)), batch_size))

    def cache_key(self) -> tuple[Any, ...]:
        return frames_key(self.frames), self.classes, self.crop, self.seed

    def _load(self, positions: Iterable[Sequence[int]]) -> Iterator[Batch]:
        loader = DataLoader(
            self,
            batch_sampler=(list(batch) for batch in positions),
            num_workers=self.workers,
            pin_memory=torch.cuda.is_available(),
        )
        return iter(loader)


@lru_cache(maxsize=8)
def _epoch_order(seed: tuple[int, ...], epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([*seed, 0, epoch]).permutation(count)


def _image_tensor(image: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(image.transpose(2, 0, 1)))


@dataclass
class _TestInputs(Dataset[list[dict[str, Any]]]):
    paths: list[str]
    view: str
    short_edge: int
    longest_edge: int

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> list[dict[str, Any]]:
        image = read_image(self.paths[index])
        height, width = image.shape[:2]
        scale = self.short_edge / min(height, width) if self.short_edge else 1
        scale = min(scale, self.longest_edge / max(height, width))
        image = resize(image, (max(round(width * scale), 1), max(round(height * scale), 1)))
        record = {"file_name": self.paths[index], "height": height, "width": width}
        return [record | {"image": _image_tensor(image), "view": self.view}]


def build_test_loader(cfg: CfgNode, name: str) -> DataLoader[list[dict[str, Any]]]:
    """This process's share of a data set, as batches of one Detectron2 input dict."""
    dataset = get_dataset(name)
    paths = [frame.image for frame in dataset.frames(labelled=True)]
    from_source_view = dataset.view == cfg.DATASETS.SOURCE_VIEW
    inputs = _TestInputs(
        paths[comm.get_rank() :: comm.get_world_size()],
        cfg.DATASETS.SOURCE_VIEW if from_source_view else cfg.DATASETS.TARGET_VIEW,
        cfg.INPUT.MIN_SIZE_TEST,
        cfg.INPUT.MAX_SIZE_TEST,
    )
    return DataLoader(inputs, batch_size=None, num_workers=cfg.DATALOADER.NUM_WORKERS)
