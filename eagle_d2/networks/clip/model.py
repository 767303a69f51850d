"""CLIP as OpenAI built it, as an embedder of texts, patches and regions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.errors import InputError

from ..feature_cache import FeatureCache
from ..frozen_kernels import frozen_kernels
from ..precision import autocast
from .blocks import run_block
from .embedder import Embedder
from .image import encode_image, patch_embeddings

LOGIT_SCALE = 100  # of cosines


class Clip(Embedder):
    def __init__(self, name: str, weights: str, expected: str = "") -> None:
        super().__init__(name, weights, expected)
        self._patches = FeatureCache(("patches", name))

    def token_embeddings(self, texts: Sequence[str], spare: int = 0) -> list[Tensor]:
        """For each text (tokens, channels), from its start to its end token.

        There must be room for `spare` more.
        """
        table = self.model().token_embedding.weight
        embeddings = []
        for text, tokens in zip(texts, self._tokenizer(list(texts)), strict=True):
            length = int(tokens.argmax()) + 1  # the end token has the highest number
            if length + spare >= len(tokens):
                raise InputError(f"This prompt is too long for {self.name}: {text!r}")
            embeddings.append(table[tokens[:length].to(table.device)])
        return embeddings

    def encode_tokens(self, sequences: Sequence[Tensor]) -> Tensor:
        """(T, width). No token sees a later one, so the padding to 77 tokens is left out."""
        model = self.model(sequences[0].device)
        tokens = torch.nn.utils.rnn.pad_sequence(list(sequences), batch_first=True)
        # Prompts lie close together, and 16 bits would round their differences away.
        with autocast(tokens.device):
            tokens = tokens + model.positional_embedding[: tokens.shape[1]]
            for block in model.transformer.resblocks:
                tokens = run_block(block, tokens, causal=True)
            ends = tokens[range(len(tokens)), [len(sequence) - 1 for sequence in sequences]]
            return F.normalize(model.ln_final(ends) @ model.text_projection)

    @torch.no_grad()
    def embed_patches(self, images: Tensor, scale: float = 1, cached: bool = False) -> Tensor:
        """(B, width, h, w) float32, of the images resized by `scale`."""
        visual = self.model(images.device).visual

        def compute(part: Tensor) -> list[Tensor]:
            with frozen_kernels(part.device):
                return [patch_embeddings(visual, part)]

        size = [max(round(length * scale), 1) for length in images.shape[-2:]]
        images = F.interpolate(images.float(), size, mode="bilinear", antialias=scale < 1)
        (patches,) = self._patches.maps(images, compute, visual) if cached else compute(images)
        return F.normalize(patches.float())

    @torch.no_grad()
    def embed_regions(self, images: Sequence[Tensor], masks: Sequence[Tensor]) -> Tensor:
        """(R, width) for R images (3, H, W), each cut to the box of its mask (H, W) and masked."""
        visual = self.model(images[0].device).visual
        mean = 255 * torch.tensor(visual.image_mean, device=images[0].device)[:, None, None]
        side = int(torch.as_tensor(visual.image_size).max())
        crops = []
        for image, mask in zip(images, masks, strict=True):
            rows, columns = (mask.any(axis).nonzero()[:, 0] for axis in (1, 0))
            box = (..., slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1))
            region = torch.where(mask[box], image[box], mean)
            crops.append(F.interpolate(region[None], (side, side), mode="bilinear", antialias=True))
        with frozen_kernels(mean.device):
            parts = [encode_image(visual, part).whole for part in torch.cat(crops).split(8)]
        return F.normalize(torch.cat(parts).float())

    def _encode_texts(self, texts: Sequence[str]) -> Tensor:
        return self.encode_tokens(self.token_embeddings(texts))

    def _check_layout(self, layout: dict[str, Any]) -> None:
        options = {*layout["text_cfg"], *layout["vision_cfg"], *layout}
        if options & {"custom_text", "hf_tokenizer_name", "timm_model_name", "pool_type"}:
            raise InputError(
                f"MODEL.PROMPTS.CLIP_MODEL: {self.name} is not built as OpenAI's ViTs and ResNets "
                "are."
            )

    @cached_property
    def _tokenizer(self) -> Any:
        import open_clip

        return open_clip.get_tokenizer(self.name)
