"""Detectron2's contract around a network."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.structures import ImageList
from torch import Tensor

from eagle_d2.classes import IGNORE, same_names
from eagle_d2.data import Batch, register_config
from eagle_d2.data.augmentation import PADDING_COLOUR
from eagle_d2.data.stock_catalog import numbered_otherwise
from eagle_d2.errors import InputError
from eagle_d2.networks import Network
from eagle_d2.networks.pixel_losses import check_labels
from eagle_d2.networks.precision import autocast
from eagle_d2.runtime.assembly import network_arguments
from eagle_d2.runtime.class_weights import moved_by_name
from eagle_d2.runtime.settings import flatten
from eagle_d2.runtime.tiles import Tiling
from eagle_d2.storage import checksum

from .stock_backbones import build_backbone

logger = logging.getLogger(__name__)


class Segmenter(Network):
    """The base of all meta-architectures: a `Network` that is built from a config."""

    def __init__(self, cfg: CfgNode) -> None:
        if cfg.INPUT.FORMAT != "RGB":
            raise InputError(f"INPUT.FORMAT must be RGB, but is {cfg.INPUT.FORMAT!r}.")
        super().__init__(**network_arguments(type(self), flatten(cfg), lambda: build_backbone(cfg)))
        self.open_vocabulary = self.is_open(cfg)
        self.tiling = Tiling(cfg.TEST.TILE_SIZE, cfg.TEST.TILE_OVERLAP)
        self._tiling_is_checked = False
        # Gives the losses of `forward` in place of the network's own, as a hook may want to.
        self.objective: Callable[[Batch], dict[str, Tensor]] | None = None
        # Detectron2's tools build the model first, and show their config to nothing else of ours.
        register_config(cfg)
        self._numbered_otherwise = numbered_otherwise(cfg)
        description = {"config": cfg.dump(), "classes": list(self.classes.names)}
        self.register_state_dict_post_hook(partial(_describe, description))
        self.register_load_state_dict_pre_hook(_add_published_tensors)
        self.register_load_state_dict_pre_hook(_match_classes)

    @classmethod
    def is_open(cls, cfg: CfgNode) -> bool:
        """Whether it takes any vocabulary. It must then implement `name_pixels`."""
        return cls.open_vocabulary

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        """Losses in training, otherwise one `{"sem_seg": probabilities}` an image.

        An input holds `image` (3, H, W), and in training `sem_seg` (H, W). It may hold the
        `height` and `width` wanted of the result, and a `view`.
        """
        with autocast(self.device):  # the network picks its precision, whatever a trainer's is
            if not self.training:
                return [{"sem_seg": self._segment(record)} for record in batched_inputs]
            batch = self._batch(batched_inputs).to(self.device)
            if self.objective is not None:
                return self.objective(batch)
            return self.supervised_losses(self.outputs(batch.images, batch.views), batch.labels)

    def _batch(self, records: list[dict[str, Any]]) -> Batch:
        for record in records:
            name = record.get("file_name", "An input")
            if "sem_seg" not in record:
                raise InputError(f"{name} has no labels, so it cannot be trained on.")
            if self._numbered_otherwise and "view" not in record:  # not from our mappers
                raise InputError(
                    f"The stuff_classes of {', '.join(self._numbered_otherwise)} are not this "
                    f"model's: {', '.join(self.classes.names)}. Set DATASETS.CLASSES to them, or "
                    "use CarViewMapper, which matches them by name."
                )
            check_labels(record["sem_seg"], len(self.classes), f"The labels of {name}")
        images, labels = (
            ImageList.from_tensors([record[key] for record in records], pad_value=padding).tensor
            for key, padding in (("image", PADDING_COLOUR[1]), ("sem_seg", IGNORE))
        )
        self.check_input_size(tuple(images.shape[-2:]), "the mapper's crop")
        views = [record.get("view", self.source_view) for record in records]
        return Batch(images, labels.to(torch.uint8), views=views)

    def _segment(self, record: dict[str, Any]) -> Tensor:
        self._check_tiling()
        image = record["image"]
        size = (record.get("height", image.shape[-2]), record.get("width", image.shape[-1]))
        network = partial(self.predict_tiles, view=record.get("view"))
        tiling = replace(self.tiling, survey=self.survey(record.get("view")))
        return torch.cat(list(tiling.predict(image, network, size)), 1)

    def _check_tiling(self) -> None:
        """It only warns, as a model that was trained with that setting must still be scored."""
        if not self._tiling_is_checked:
            self._tiling_is_checked = True
            try:
                self.check_input_size((self.tiling.size,) * 2, "TEST.TILE_SIZE")
            except InputError as error:
                logger.warning("%s", error)


def _describe(
    description: dict[str, Any], model: Segmenter, state: Any, prefix: str, metadata: dict[str, Any]
) -> None:
    """So that a file of Detectron2's own checkpointers also says what model it holds."""
    metadata.update(description)


def _add_published_tensors(
    model: Segmenter, state: dict[str, Tensor], prefix: str, metadata: dict[str, Any], *_: Any
) -> None:
    """A released file may leave its backbone to the publisher. See `WeightsHandler`."""
    if wanted := metadata.get("backbone_checksum"):
        published = model.published_tensors()
        if checksum(published) != wanted:
            raise InputError(
                "These weights need timm's own for their backbone, but the config's backbone has "
                "others. Check MODEL.TIMM."
            )
        state.update({prefix + name: tensor for name, tensor in published.items()})


def _match_classes(
    model: Segmenter, state: dict[str, Tensor], prefix: str, metadata: dict[str, Any], *_: Any
) -> None:
    """Detectron2's checkpointers would give each class the weights of its position."""
    if (names := metadata.get("classes")) and not same_names(names, model.classes.names):
        stored = {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
        moved = moved_by_name(stored, names, model)
        state.update({prefix + key: tensor for key, tensor in moved.items()})
