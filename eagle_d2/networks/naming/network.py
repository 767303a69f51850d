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

_TEXT_MODEL_SCALE = 4 / 9  # which gives three tiles of 336 pixels 28 patches
_SURVEY_SHARPNESS = 10  # of the cosines; so mild that 16 bits hold their softmax


class NamingNet(DetailNet):
    """It trains exactly as DetailNet does. A class that one name takes keeps its trained mask.

    The text model surveys several tiles at once, as a muddy river with no banks looks like soil.
    """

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
            surveyed = surveyed if surveyed.numel() else self._surveyed(images, view)
            with autocast(self.device):
                fits = self._fits(images, surveyed, outputs["encoded"], shares.shape[2])
                totals = torch.einsum("ck,bchw->bkhw", odds, fits)
                shares = fits * torch.einsum("ck,bkhw->bchw", odds, shares / totals)
        named = shares.new_zeros(len(shares), len(self.vocabulary), *shares.shape[2:])
        return named.index_add_(1, torch.tensor(names, device=self.device), shares)

    def _surveyed(self, images: Tensor, view: str) -> Tensor:
        """(B, claims, h, w): a softmax of the cosine of each claim's best word."""
        with self.autocast():
            patches = self.words.clip.embed_patches(images.to(self.device), _TEXT_MODEL_SCALE)
        cosines = best_cosines(self.words, patches, tuple(own.words for own in self.claims()), view)
        return (_SURVEY_SHARPNESS * cosines).softmax(1)

    def _fits(self, images: Tensor, surveyed: Tensor, encoded: Tensor, rows: int) -> Tensor:
        """(B, claims, rows, columns) above zero: each claim's likelihood, with sharp outlines."""
        cells = F.adaptive_avg_pool2d(surveyed, (encoded.shape[2], encoded.shape[3]))
        logits = cells.clamp(min=1e-7).log() * (LOGIT_SCALE / _SURVEY_SHARPNESS)
        logits = shared_among_alike(logits, encoded[:, -self.backbone.block_channels :])
        logits = enlarged_along_edges(logits, images, rows // logits.shape[2])
        return (logits - logits.amax(1, keepdim=True)).clamp_(min=-30).exp_()
