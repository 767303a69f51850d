"""DetailNet finds its classes, and SigLIP 2 shares each out among the names that claim it."""

from typing import Any

import torch
from torch import Tensor

from eagle_d2.classes import Vocabulary

from ..clip import LOGIT_SCALE, SigLIP
from ..detail_net import DetailNet
from ..precision import autocast
from ..prompts import ViewPrompts, Wording
from ..sharpening import enlarged_along_edges, shared_among_alike
from ..zero_shot_clip import best_cosines
from .claims import Claim, find_claims

_TEXT_MODEL_SCALE = 4 / 7  # of a tile, which gives one of 336 pixels 12 patches a side


class NamingNet(DetailNet):
    """It trains exactly as DetailNet does. A class that one name takes keeps its trained mask."""

    open_vocabulary = True
    multilingual = True

    def __init__(self, *, wording: Wording[SigLIP], **others: Any) -> None:
        super().__init__(**others)
        self.words = ViewPrompts(wording, self.classes.names)
        self._claims: dict[Vocabulary, list[Claim]] = {}

    def claims(self) -> list[Claim]:
        """Of the present vocabulary."""
        if self.vocabulary not in self._claims:
            self._claims[self.vocabulary] = find_claims(
                self.vocabulary,
                self.classes.names,
                lambda word: self.words.clip.embed_texts([word])[0],
            )
        return self._claims[self.vocabulary]

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        outputs = self.run_network(images, view)
        with autocast(self.device):
            trained, claims = self.class_probabilities(outputs), self.claims()
        odds = trained.new_tensor([claim.odds for claim in claims])  # (claims, trained classes)
        names = torch.tensor([claim.name for claim in claims], device=self.device)
        if len(claims) > len(self.classes) or any(sum(claim.odds) != 1 for claim in claims):
            fits = self._fits(images, outputs["encoded"], trained, view)
            with autocast(self.device):
                totals = torch.einsum("ck,bchw->bkhw", odds, fits)
                shares = fits * torch.einsum("ck,bkhw->bchw", odds, trained / totals)
        else:  # nothing is contested
            shares = trained[:, [claim.odds.index(1) for claim in claims]]
        named = shares.new_zeros(len(shares), len(self.vocabulary), *shares.shape[2:])
        return named.index_add_(1, names, shares)

    def _fits(self, images: Tensor, encoded: Tensor, like: Tensor, view: str) -> Tensor:
        """(B, claims, h, w) above zero: the text model's likelihood of each claim's words."""
        patches = self.words.clip.embed_patches(images, _TEXT_MODEL_SCALE)
        with autocast(self.device):
            words = tuple(claim.words for claim in self.claims())
            cosines = best_cosines(self.words, patches, words, view)
            cosines = shared_among_alike(cosines, encoded[:, -self.backbone.block_channels :])
            cosines = enlarged_along_edges(cosines, images, like.shape[2] // cosines.shape[2])
            return (LOGIT_SCALE * (cosines - cosines.amax(1, keepdim=True))).clamp_(min=-30).exp_()
