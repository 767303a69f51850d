"""DetailNet finds its classes, and SigLIP 2 shares each out among the names that claim it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import Vocabulary

from ..clip import LOGIT_SCALE, SigLIP
from ..detail_net import DetailNet
from ..precision import autocast
from ..prompts import ViewPrompts, Wording
from ..sharpening import enlarged_along_edges, shared_among_alike
from ..zero_shot_clip import best_cosines
from .claims import Claim, find_claims, sole_takers

_TILE_SCALE = 4 / 7  # for the text model, which gives a tile of 336 pixels 12 patches a side
_SURVEY_SCALE = 1 / 4
_SURVEY_SHARE = 0.4  # of a cosine. One tile of a muddy river looks like soil, but not with its banks.
_SURVEY_SHARPNESS = 10  # so mild that 16 bits hold its probabilities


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

    def survey(self, view: str | None = None) -> Callable[[Tensor], Tensor] | None:
        if sole_takers(self.claims()):
            return None
        return partial(self._surveyed, view=view or self.target_view)

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        images, surveyed, claims = images[:, :3], images[:, 3:], self.claims()
        outputs = self.run_network(images, view)
        with autocast(self.device):
            shares = self.class_probabilities(outputs)
        if not (names := sole_takers(claims)):
            names = [claim.name for claim in claims]
            odds = shares.new_tensor([claim.odds for claim in claims])  # (claims, trained classes)
            fits = self._fits(images, surveyed, outputs["encoded"], shares, view)
            with autocast(self.device):
                totals = torch.einsum("ck,bchw->bkhw", odds, fits)
                shares = fits * torch.einsum("ck,bkhw->bchw", odds, shares / totals)
        named = shares.new_zeros(len(shares), len(self.vocabulary), *shares.shape[2:])
        return named.index_add_(1, torch.tensor(names, device=self.device), shares)

    def _surveyed(self, images: Tensor, view: str) -> Tensor:
        with self.autocast():
            cosines = self._cosines(images.to(self.device), _SURVEY_SCALE, view)
        return (_SURVEY_SHARPNESS * cosines).softmax(1)

    def _cosines(self, images: Tensor, scale: float, view: str) -> Tensor:
        """(B, claims, h, w): of each claim's best word with each patch."""
        patches = self.words.clip.embed_patches(images, scale)
        return best_cosines(self.words, patches, tuple(own.words for own in self.claims()), view)

    def _fits(
        self, images: Tensor, surveyed: Tensor, encoded: Tensor, like: Tensor, view: str
    ) -> Tensor:
        """(B, claims, h, w) above zero: the text model's likelihood of each claim's words."""
        cosines = self._cosines(images, _TILE_SCALE, view)
        with autocast(self.device):
            if surveyed.numel():  # its cosines, but for a term that all claims share
                wider = F.adaptive_avg_pool2d(surveyed, cosines.shape[2:]).clamp(min=1e-6).log()
                cosines = cosines.lerp(wider / _SURVEY_SHARPNESS, _SURVEY_SHARE)
            cosines = shared_among_alike(cosines, encoded[:, -self.backbone.block_channels :])
            cosines = enlarged_along_edges(cosines, images, like.shape[2] // cosines.shape[2])
            return (LOGIT_SCALE * (cosines - cosines.amax(1, keepdim=True))).clamp_(min=-30).exp_()
