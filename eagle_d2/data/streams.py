"""Endless streams of training crops."""

import copy
import itertools
import signal
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from eagle_d2.classes import IGNORE, ClassSet
from eagle_d2.errors import InputError
from eagle_d2.media.photos import read_sixteen_bits
from eagle_d2.spacing import evenly_spaced

from .augmentation import RandomCrop
from .catalog import get_dataset, without_mixed
from .check import frames_key
from .frame import Frame
from .frame_cache import images_to_cache, read_cached
from .mixture import Epochs, Use, source_use, target_use
from .pasting import Pasting, lending_frames
from .run_classes import trained_classes
from .workers import worker_options

_CROP_TRIES = 11
_PLAIN_USE = Use()


class Batch(NamedTuple):
    images: Tensor  # (B, 3, H, W) uint8 RGB
    # (B, H, W) uint8 class indices. An unlabelled frame is 0 throughout, with IGNORE on padding.
    labels: Tensor
    depth: Tensor = torch.zeros(0)  # (B, H, W) centimetres, if the stream has `depth_files`
    views: Sequence[str] = ()  # of each image; none leaves that to the batch's reader

    @property
    def valid(self) -> Tensor:
        return self.labels != IGNORE

    def to(self, device: torch.device) -> Batch:
        images, labels, depth = (tensor.to(device, non_blocking=True) for tensor in self[:3])
        return Batch(images, labels, depth, self.views)

    @classmethod
    def of(cls, crops: Sequence[Batch]) -> Batch:
        images, labels, depth, views = zip(*crops, strict=True)
        return cls(torch.stack(images), torch.stack(labels), torch.stack(depth), sum(views, ()))


class Draw(NamedTuple):
    """Which frame to crop. It is cropped again while it shows too little of the wanted class."""

    frame: int
    wanted_class: int = 0
    least_pixels: int = 0


Sampler = Callable[[int, np.random.Generator], Draw]  # from a position; picklable, without state


@dataclass
class CropStream(Dataset[Batch]):
    """Training crops, epoch after shuffled epoch.

    A crop depends only on the seed and its position in the stream. So neither the number of
    workers or processes, nor a resume, changes what a step sees.
    """

    frames: list[Frame]  # one of a weight above 1 is listed several times
    classes: ClassSet
    crop: RandomCrop
    seed: tuple[int, ...]
    workers: int = 0
    cached_images: frozenset[str] = frozenset()
    pool_size: int = 0  # if set, only this many crops recur, the same ones under any seed
    pasting: Pasting | None = None
    objects: Sequence[np.ndarray] = ()  # to paste
    sampler: Sampler | None = None  # in place of the epochs and the pool
    depth_files: Mapping[str, str] | None = None  # by image
    uses: Mapping[str, Use] = field(default_factory=dict)  # by image
    _epochs: Epochs | None = field(default=None, init=False)
    _pool: dict[int, Batch] = field(default_factory=dict, init=False)

    @classmethod
    def source(cls, cfg: CfgNode) -> CropStream:
        classes, sets = trained_classes(cfg), []
        for name in cfg.DATASETS.TRAIN:
            frames = get_dataset(name).frames(labelled=True)
            if cfg.DATASETS.IGNORE_MIXED_LABELS:
                frames = without_mixed(frames, classes)
            sets.append((frames, source_use(cfg, name)))
        stream = cls._from_config(cfg, sets, labelled_crop(cfg, cfg.INPUT.MIN_SIZE_TRAIN), 1)
        stream.paste_from(lending_frames(cfg) or stream.frames, cfg)
        return stream

    @classmethod
    def target(cls, cfg: CfgNode) -> CropStream:
        """Its frames hold no label path, so no label can be opened."""
        sets = [
            (get_dataset(name).frames(labelled=False), target_use(cfg, name))
            for name in cfg.DATASETS.TARGET
        ]
        return cls._from_config(cfg, sets, plain_crop(cfg), 0)

    @classmethod
    def _from_config(
        cls, cfg: CfgNode, sets: list[tuple[list[Frame], Use]], crop: RandomCrop, number: int
    ) -> CropStream:
        frames: list[Frame] = []
        uses: dict[str, Use] = {}
        for own, use in sets:
            frames += own * use.copies
            for frame in own:
                if uses.setdefault(frame.image, use) != use:
                    raise InputError(f"{frame.image} is in two data sets whose options differ.")
        classes, options = trained_classes(cfg), cfg.DATALOADER
        crops = options.CROP_POOL or cfg.SOLVER.MAX_ITER * cfg.SOLVER.IMS_PER_BATCH
        cached = images_to_cache(frames, crops, options.CACHED_FRAMES)
        seed = (cfg.SEED, number)
        return cls(
            frames, classes, crop, seed, options.NUM_WORKERS, cached, options.CROP_POOL, uses=uses
        )

    @property
    def recurs(self) -> bool:
        return bool(self.pool_size) and self.sampler is None

    def draw(self, position: int) -> Draw:
        if self.sampler is None:
            return self._in_epochs(self.seed, position)
        random = np.random.default_rng([*self.seed, 2, position])
        while True:  # a sampler knows of the copies of a frame, but not of their chance
            draw = self.sampler(position, random)
            if random.random() < self._use_of(self.frames[draw.frame]).chance:
                return draw

    def paste_from(self, frames: Sequence[Frame], cfg: CfgNode) -> None:
        """Objects of these labelled frames go into its crops, as INPUT.PASTE says."""
        self.pasting = Pasting.from_config(cfg)
        if self.pasting:
            self.objects = self.pasting.cut_out(frames, self.classes)

    def thin_to(self, count: int) -> None:
        """Keeps at most `count` frames. The weights choose them, and then count no more."""
        weights: dict[Frame, float] = defaultdict(float)
        for frame in self.frames:
            weights[frame] += self._use_of(frame).chance
        self.frames = evenly_spaced(list(weights), count, list(weights.values()))
        self.uses = {image: replace(use, weight=1) for image, use in self.uses.items()}

    def __getitem__(self, position: int) -> Batch:
        """One crop, without the batch dimension."""
        if not self.recurs:
            return self._cut(self.draw(position), self.seed, position)
        index = _shuffled(self.seed, position, self.pool_size)
        if index not in self._pool:
            seed = (0, *self.seed[1:])
            self._pool[index] = self._cut(self._in_epochs(seed, index), seed, index)
        return self._pool[index]

    def _cut(self, draw: Draw, seed: tuple[int, ...], position: int) -> Batch:
        random = np.random.default_rng([*seed, 1, position])
        return self.cut(self.frames[draw.frame], random, draw.wanted_class, draw.least_pixels)

    def cut(
        self,
        frame: Frame,
        random: np.random.Generator,
        wanted_class: int = 0,
        least_pixels: int = 0,
    ) -> Batch:
        """One crop of any frame, without the batch dimension."""
        crop, view = self._crop_of(frame), self._use_of(frame).view
        read = read_cached if frame.image in self.cached_images else Frame.read
        whole_image, whole_labels = read(frame, self.classes)
        if whole_labels is None:
            whole_labels = np.zeros(whole_image.shape[:2], np.uint8)
        for _ in range(_CROP_TRIES):
            replay = copy.deepcopy(random) if self.depth_files else random
            image, labels = crop(whole_image, whole_labels, random)
            if np.count_nonzero(labels == wanted_class) >= least_pixels:
                break
        depth = np.zeros(0, np.float32)
        if self.depth_files:
            whole_depth = _read_depth(self.depth_files[frame.image], whole_labels.shape)
            _, depth = crop(whole_image, whole_depth, replay)
        if self.pasting:
            image, labels = self.pasting(image, labels, self.objects, random)
        pixels, indices, centimetres = (
            torch.from_numpy(part.copy()) for part in (image.transpose(2, 0, 1), labels, depth)
        )
        return Batch(pixels, indices, centimetres, (view,) if view else ())

    def _use_of(self, frame: Frame) -> Use:
        return self.uses.get(frame.image, _PLAIN_USE)

    def _crop_of(self, frame: Frame) -> RandomCrop:
        return replace(self.crop, short_edge=self._use_of(frame).short_edge or self.crop.short_edge)

    def _in_epochs(self, seed: tuple[int, ...], position: int) -> Draw:
        if self._epochs is None or self._epochs.frames is not self.frames:  # a method may set them
            chances = [self._use_of(frame).chance for frame in self.frames]
            self._epochs = Epochs(self.frames, chances)
        return Draw(self._epochs.frame_at(seed, position))

    def __getitems__(self, positions: Sequence[int]) -> Batch | InputError:
        """An error is handed over as it is, as a worker would wrap it in its traceback."""
        try:
            return Batch.of([self[position] for position in positions])
        except InputError as error:
            return InputError(str(error))
        except OSError as error:
            return InputError(f"{error.filename}: cannot be read ({error.strerror})")

    def batches(
        self, global_size: int, first_step: int = 0, outlast_signals: bool = False
    ) -> Generator[Batch]:
        """This process's share of every batch from `first_step` on.

        Workers that `outlast_signals` end only when the generator is closed.
        """
        share = global_size // comm.get_world_size()
        starts = itertools.count(first_step * global_size + comm.get_rank() * share, global_size)
        positions = (range(start, start + share) for start in starts)
        return self.load(positions, _ignore_stop_signals if outlast_signals else None)

    def one_epoch(self, batch_size: int) -> Iterator[Batch]:
        """One crop of each frame, in their order, whatever the sampler."""
        plain = replace(self, sampler=_in_order, depth_files=None)
        return plain.load(itertools.batched(range(len(self.frames)), batch_size))

    def cache_key(self) -> tuple[Any, ...]:
        """Of `one_epoch`."""
        crops = [self._crop_of(frame).short_edge for frame in self.frames]
        return frames_key(self.frames), self.classes, self.crop, crops, self.seed, self.pasting

    def load(
        self, positions: Iterable[Sequence[int]], set_up: Callable[[int], None] | None = None
    ) -> Generator[Batch]:
        loader = DataLoader(
            self,
            batch_sampler=(list(batch) for batch in positions),
            **worker_options(self.workers),
            collate_fn=_unchanged,
            pin_memory=torch.cuda.is_available(),
            worker_init_fn=set_up,
            generator=torch.Generator(),  # or starting a loader would use up a random number
        )
        results: Any = iter(loader)
        try:
            for result in results:
                if isinstance(result, InputError):
                    raise result
                yield result
        finally:
            # torch leaves this to the garbage collector, but a traceback keeps the iterator alive,
            # and Python would then wait at its exit for workers that ignore its signal.
            if self.workers:
                results._shutdown_workers()


def labelled_crop(cfg: CfgNode, short_edge: Sequence[int]) -> RandomCrop:
    return RandomCrop(
        size=tuple(cfg.INPUT.CROP.SIZE),
        short_edge=(min(short_edge), max(short_edge)),
        flip=cfg.INPUT.RANDOM_FLIP == "horizontal",
        colour_jitter=cfg.INPUT.COLOUR_JITTER,
        rotation=cfg.INPUT.ROTATION,
        rotation_share=cfg.INPUT.ROTATION_SHARE,
        other_camera_share=cfg.INPUT.OTHER_CAMERA_SHARE,
    )


def plain_crop(cfg: CfgNode) -> RandomCrop:
    """Of target frames."""
    crop = labelled_crop(cfg, cfg.INPUT.MIN_SIZE_TARGET)
    return replace(crop, colour_jitter=0, rotation=0, other_camera_share=0)


def _read_depth(path: str, shape: tuple[int, ...]) -> np.ndarray:
    depth = read_sixteen_bits(path, channel=0)
    if depth.shape != shape:
        raise InputError(f"{path}: the depth map's size is not its image's")
    return depth.astype(np.float32)


def _unchanged(result: Any) -> Any:
    return result


def _in_order(position: int, random: np.random.Generator) -> Draw:
    return Draw(position)


def _ignore_stop_signals(worker: int) -> None:
    """A terminal or a scheduler signals the workers too, but the trainer must finish its step."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _shuffled(seed: tuple[int, ...], position: int, count: int) -> int:
    epoch, offset = divmod(position, count)
    return int(_epoch_order(seed, epoch, count)[offset])


@lru_cache(maxsize=8)
def _epoch_order(seed: tuple[int, ...], epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([*seed, 0, epoch]).permutation(count)
