"""DetailNet with an open vocabulary: it finds the regions, and frozen CLIP chooses among names."""

from typing import Any

import torch
from torch import Tensor

from eagle_d2.classes import OTHER

from .detail_net import DetailNet
from .kinship import support
from .pixel_losses import resized
from .precision import autocast
from .prompts import ViewPrompts, Wording
from .zero_shot_clip import best_cosines

_CLIP_SCALE = 2 / 3  # of a tile, which takes one of 336 pixels to CLIP's own 224
_CLIP_WEIGHT = 60  # of its cosines, as logits


class OpenDetailNet(DetailNet):
    """It trains exactly as DetailNet does. No text and no CLIP take part in that."""

    open_vocabulary = True

    def __init__(self, *, wording: Wording, **others: Any) -> None:
        super().__init__(**others)
        self.words = ViewPrompts(wording, self.classes.names)

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        """A name scores exp(CLIP's logit) times the probability of its trained kin."""
        trained, count = super().name_pixels(images, view), len(self.vocabulary)
        patches = self.words.clip.embed_patches(images, _CLIP_SCALE, self.caches_tiles)
        with autocast(images.device):
            suits, rivals = support(self.words, self.vocabulary)
            classes = (*self.words.words(self.vocabulary), *(self.words.words()[k] for k in rivals))
            logits = _CLIP_WEIGHT * best_cosines(self.words, patches, classes, view)
            scores = resized(logits - logits.amax(1, keepdim=True), trained).exp_()
            scores *= torch.einsum("ck,bkhw->bchw", suits, trained).add_(1e-12)
            if rivals:
                scores[:, self.vocabulary.names.index(OTHER)] += scores[:, count:].sum(1)
            return scores[:, :count] / scores[:, :count].sum(1, keepdim=True)
