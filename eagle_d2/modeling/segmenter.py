"""What every network offers to training, to adaptation methods and to Detectron2."""

import contextvars
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.structures import ImageList
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from eagle_d2.data import IGNORE, ClassSet, Vocabulary

from .feature_cache import CACHING
from .pixel_losses import cross_entropy
from .polar import through_polar_view
from .precision import autocast, fast_dtype
from .prompts import ViewPrompts
from .tiling import Tiling

# A network's raw results, each with the batch dimension first. Some methods need these two:
# `features` (B, D, h, w), which it classifies, and `encoded`, its backbone's last map.
Outputs = dict[str, Tensor]


class Segmenter(nn.Module, ABC):
    """The base of all meta-architectures.

    A network implements `run_network`. If that gives no per-pixel `logits`, it also overrides
    `supervised_losses` and `class_probabilities`.

    Images are (B, 3, H, W) RGB from 0 to 255, of any size. Labels are (B, H, W) class indices,
    with 255 where ignored. A view is a word such as "car" or "drone".
    """

    learns = True
    preparation = 0.0  # the share of the steps that train on `preparatory_losses` alone

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.classes = ClassSet.for_training(cfg)
        # What it predicts of whole images. Only an open network's may differ from its classes.
        self.vocabulary = Vocabulary.of(ClassSet.from_config(cfg).names)
        if cfg.TEST.CLASS_WORDS:
            self.vocabulary = Vocabulary.parse(cfg.TEST.CLASS_WORDS, "TEST.CLASS_WORDS")
        self.source_view: str = cfg.DATASETS.SOURCE_VIEW
        self.target_view: str = cfg.DATASETS.TARGET_VIEW
        self.prompts: ViewPrompts | None = None
        self.tiling = Tiling(cfg.TEST.TILE_SIZE, cfg.TEST.TILE_OVERLAP)
        self.polar: bool = cfg.TEST.POLAR
        self.caches_tiles: bool = cfg.TEST.CACHE_FEATURES
        self.mixed_precision: bool = cfg.SOLVER.AMP.ENABLED
        self.micro_batch: int = cfg.SOLVER.MICRO_BATCH
        self.register_buffer("_placement", torch.zeros(0), persistent=False)

    @classmethod
    def is_open(cls, cfg: CfgNode) -> bool:
        """Whether it takes any vocabulary. It must then implement `name_pixels`."""
        return False

    @abstractmethod
    def run_network(self, images: Tensor, view: str) -> Outputs:
        """Called under autocast."""

    def supervised_losses(self, outputs: Outputs, labels: Tensor) -> dict[str, Tensor]:
        """Weighted losses, each named `loss_...`."""
        return {"loss_class": cross_entropy(outputs["logits"], labels)}

    def class_probabilities(self, outputs: Outputs) -> Tensor:
        """(B, C, h, w) float32, summing to one over C. Covers the images, at any resolution."""
        return outputs["logits"].float().contiguous().softmax(1)

    def preparatory_losses(self, images: Tensor, labels: Tensor, view: str) -> dict[str, Tensor]:
        """Called under autocast."""
        raise NotImplementedError

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        """As `probabilities`, but of `vocabulary`, at test time. Called under autocast."""
        outputs = self.run_network(images, view)
        with autocast(self.device):
            return self.class_probabilities(outputs)

    @property
    def device(self) -> torch.device:
        return self.get_buffer("_placement").device

    @property
    def compute_dtype(self) -> torch.dtype:
        return fast_dtype(self.device) if self.mixed_precision else torch.float32

    def autocast(self) -> torch.autocast:
        return autocast(self.device, self.compute_dtype)

    def outputs(self, images: Tensor, view: str) -> Outputs:
        def run(part: Tensor) -> Outputs:
            with self.autocast():
                return self.run_network(part, view)

        if not (self.micro_batch and self.training):
            return run(images)
        # Each micro-batch runs again in the backward pass, where its gradients accumulate.
        # So the losses still see the whole batch, as the cross-view pairs must.
        modes = contextvars.copy_context()
        parts = [
            checkpoint(modes.run, run, part, use_reentrant=False)
            for part in images.split(self.micro_batch)
        ]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def probabilities(self, images: Tensor, view: str) -> Tensor:
        """Differentiable probabilities (B, C, h, w) of the trained classes."""
        return self.class_probabilities(self.outputs(images, view))

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        """Detectron2's contract: losses in training, otherwise one `{"sem_seg": ...}` an image.

        An input holds `image` (3, H, W), and in training `sem_seg` (H, W). It may hold the
        `height` and `width` wanted of the result, and a `view`.
        """
        if not self.training:
            return [{"sem_seg": self._segment(record)} for record in batched_inputs]
        images, labels = (
            ImageList.from_tensors([record[key] for record in batched_inputs], pad_value=padding)
            for key, padding in (("image", 0), ("sem_seg", IGNORE))
        )
        view = batched_inputs[0].get("view", self.source_view)
        outputs = self.outputs(images.tensor.to(self.device), view)
        return self.supervised_losses(outputs, labels.tensor.to(self.device, torch.uint8))

    def _segment(self, record: dict[str, Any]) -> Tensor:
        image = record["image"]
        size = (record.get("height", image.shape[-2]), record.get("width", image.shape[-1]))
        return torch.cat(list(self.bands(image, size, record.get("view"))), 1)

    def bands(
        self, image: Tensor, size: tuple[int, int], view: str | None = None
    ) -> Iterator[Tensor]:
        """The vocabulary's probabilities in one image (3, H, W) at `size`, from top to bottom."""
        seen_from = view or self.target_view

        def network(tiles: Tensor) -> Tensor:
            with CACHING(self.caches_tiles), self.autocast():
                return self.name_pixels(tiles, seen_from)

        unrolled = self.polar and seen_from == self.target_view
        return self.tiling.predict(
            image.to(self.device),
            partial(through_polar_view, network) if unrolled else network,
            size,
        )
