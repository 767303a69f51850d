"""Dense CLIP with no training: each patch takes the class of the word that it is closest to."""

from typing import Any

import torch
from torch import Tensor

from eagle_d2.classes import Vocabulary

from .clip import LOGIT_SCALE
from .network import Network, Outputs
from .precision import autocast
from .prompts import ViewPrompts, Wording, Words


class ZeroShotCLIP(Network):
    learns = False
    open_vocabulary = True
    prompts: ViewPrompts

    def __init__(self, *, wording: Wording, **common: Any) -> None:
        super().__init__(**common)
        self.prompts = ViewPrompts(wording, self.classes.names)

    def run_network(self, images: Tensor, view: str) -> Outputs:
        patches = self.prompts.clip.embed_patches(images)
        return {"features": patches, "logits": zero_shot_logits(self.prompts, patches, view)}

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        patches = self.prompts.clip.embed_patches(images, cached=self.caches_tiles)
        return zero_shot_logits(self.prompts, patches, view, self.vocabulary).softmax(1)


def zero_shot_logits(
    prompts: ViewPrompts, patches: Tensor, view: str, vocabulary: Vocabulary | None = None
) -> Tensor:
    """(B, C, h, w): for each class, the score of its best word."""
    return LOGIT_SCALE * best_cosines(prompts, patches, prompts.words(vocabulary), view)


def best_cosines(prompts: ViewPrompts, patches: Tensor, classes: Words, view: str | None) -> Tensor:
    """(B, C, h, w) from patches (B, D, h, w): for each class, the cosine of its best word."""
    with autocast(patches.device):
        cosines = torch.einsum("bdhw,nd->bnhw", patches, prompts.word_embeddings(classes, view))
        groups = cosines.split([len(synonyms) for synonyms in classes], 1)
        return torch.stack([group.amax(1) for group in groups], 1)
