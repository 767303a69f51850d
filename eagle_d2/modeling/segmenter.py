"""Detectron2's contract around a network."""

from functools import partial
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_backbone
from detectron2.structures import ImageList
from torch import Tensor

from eagle_d2.classes import IGNORE
from eagle_d2.networks import Network
from eagle_d2.runtime.assembly import network_arguments
from eagle_d2.runtime.settings import flatten
from eagle_d2.runtime.tiles import Tiling


class Segmenter(Network):
    """The base of all meta-architectures: a `Network` that is built from a config."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(**network_arguments(type(self), flatten(cfg), lambda: build_backbone(cfg)))
        self.open_vocabulary = self.is_open(cfg)
        self.tiling = Tiling(cfg.TEST.TILE_SIZE, cfg.TEST.TILE_OVERLAP)

    @classmethod
    def is_open(cls, cfg: CfgNode) -> bool:
        """Whether it takes any vocabulary. It must then implement `name_pixels`."""
        return cls.open_vocabulary

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        """Losses in training, otherwise one `{"sem_seg": probabilities}` an image.

        An input holds `image` (3, H, W), and in training `sem_seg` (H, W). It may hold the
        `height` and `width` wanted of the result, and a `view`.
        """
        if not self.training:
            return [{"sem_seg": self._segment(record)} for record in batched_inputs]
        images, labels = (
            ImageList.from_tensors([record[key] for record in batched_inputs], pad_value=padding)
            for key, padding in (("image", 0), ("sem_seg", IGNORE))
        )
        views = [record.get("view", self.source_view) for record in batched_inputs]
        outputs = self.outputs(images.tensor.to(self.device), views)
        return self.supervised_losses(outputs, labels.tensor.to(self.device, torch.uint8))

    def _segment(self, record: dict[str, Any]) -> Tensor:
        image = record["image"]
        size = (record.get("height", image.shape[-2]), record.get("width", image.shape[-1]))
        network = partial(self.predict_tiles, view=record.get("view"))
        return torch.cat(list(self.tiling.predict(image, network, size)), 1)
