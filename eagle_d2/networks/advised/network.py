"""DetailNet whose masks two text models and SAM 2 correct."""

import importlib.util
from typing import Any

import torch
from torch import Tensor

from eagle_d2.classes import find_name
from eagle_d2.errors import InputError

from ..clip import Clip, SigLIP
from ..detail_net import DetailNet
from ..precision import autocast
from ..prompts import ViewPrompts, Wording
from ..sharpening import shared_among_alike
from ..zero_shot_clip import best_cosines
from .opinion import GROUND_WORDS, reweighed
from .outlining import OBJECTS, prompt_points, snapped, without_specks
from .sam import Outlines, Sam

_TEXT_WEIGHT = 100  # of the text models' mean cosine, as a logit
_TEXT_MODEL_SIDE = 224


class AdvisedNet(DetailNet):
    """It trains exactly as DetailNet does. The advice is taken at test time, tile by tile."""

    def __init__(self, *, wording: Wording[Clip], **others: Any) -> None:
        super().__init__(**others)
        if importlib.util.find_spec("transformers") is None:
            raise InputError("AdvisedNet needs the package transformers, for SAM 2.")
        self.sam, self.clip_words = Sam(), ViewPrompts(wording, self.classes.names)
        self.siglip_words = ViewPrompts(Wording(SigLIP(), wording.templates), self.classes.names)
        self._ground, self._objects = self._by_index(GROUND_WORDS), self._by_index(OBJECTS)

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        outputs = self.run_network(images, view)
        probabilities = self.class_probabilities(outputs)
        if self._ground:
            logits = self._opinion(images, outputs["encoded"])
            probabilities = reweighed(probabilities, list(self._ground), logits)
        return torch.stack([*map(self._outlined, images, probabilities.cpu())]).to(self.device)

    def _opinion(self, images: Tensor, encoded: Tensor) -> Tensor:
        """Logits (B, G, h, w) of the classes of the ground."""
        scale, cosines = _TEXT_MODEL_SIDE / max(images.shape[2:]), []
        deepest = encoded[:, -self.backbone.block_channels :]
        for words in (self.clip_words, self.siglip_words):
            patches = words.clip.embed_patches(images, scale)
            with autocast(self.device):
                own = best_cosines(words, patches, tuple(self._ground.values()), None)
                cosines.append(shared_among_alike(own, deepest))
        return _TEXT_WEIGHT * torch.stack(cosines).mean(0)

    def _outlined(self, image: Tensor, probabilities: Tensor) -> Tensor:
        probabilities, objects = without_specks(probabilities, self._objects), list(self._objects)
        points = prompt_points(probabilities, objects).to(self.device)
        logits, quality = self.sam.outlines(image, points, probabilities.shape[1:])
        with autocast(probabilities.device):
            return snapped(probabilities, Outlines(logits.cpu(), quality.cpu()), objects)

    def _by_index[T](self, by_name: dict[str, T]) -> dict[int, T]:
        """Of those names that are classes of this network."""
        indices = {find_name(name, self.classes.names): value for name, value in by_name.items()}
        return {index: value for index, value in indices.items() if index is not None}
