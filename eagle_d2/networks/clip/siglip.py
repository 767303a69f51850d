"""SigLIP 2, as an embedder of patches and of texts in many languages."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.errors import InputError

from ..frozen_kernels import frozen_kernels
from ..precision import autocast
from ..pretrained import fetching_weights
from .embedder import Embedder


class SigLIP(Embedder):
    """Weights in a file need the model's tokenizer.json beside them."""

    def __init__(
        self, name: str = "ViT-B-16-SigLIP2", weights: str = "webli", expected: str = ""
    ) -> None:
        super().__init__(name, weights, expected)

    @torch.no_grad()
    def embed_patches(self, images: Tensor, scale: float = 1) -> Tensor:
        """(B, width, h, w), of the images resized by `scale`.

        Each patch goes through the model's pooling as if it were alone.
        """
        trunk = self.model().visual.trunk.to(images.device)
        embed, pool = trunk.patch_embed, trunk.attn_pool
        patch = embed.patch_size[0]
        grid = [max(round(length * scale / patch), 1) for length in images.shape[2:]]
        size = [patch * count for count in grid]
        images = F.interpolate(images.float(), size, mode="bilinear", antialias=True)
        positions = trunk.pos_embed.mT.unflatten(2, embed.grid_size)
        positions = F.interpolate(positions, grid, mode="bicubic", antialias=True)
        with frozen_kernels(images.device):
            tokens = (embed.proj(images / 127.5 - 1) + positions).flatten(2).mT.contiguous()
            pooled = pool.proj(pool.kv(trunk.norm(trunk.blocks(tokens))).chunk(2, -1)[1])
            embedded = pooled + pool.mlp(pool.norm(pooled))
        return F.normalize(embedded.float().mT).unflatten(2, grid)

    def _encode_texts(self, texts: Sequence[str]) -> Tensor:
        # It was trained on lower case without full stops.
        encoded = self._tokenizer.encode_batch([text.lower().rstrip(".") for text in texts])
        for text, tokens in zip(texts, encoded, strict=True):
            if len(tokens) > self.model().context_length:
                raise InputError(f"This prompt is too long for {self.name}: {text!r}")
        ids = torch.tensor([tokens.ids for tokens in encoded])
        with autocast(ids.device):
            return F.normalize(self.model().encode_text(ids))

    def _check_layout(self, layout: dict[str, Any]) -> None:
        if "SigLIP2" not in self.name:
            raise InputError(
                f"MODEL.PROMPTS.CLIP_MODEL: this network needs a SigLIP2, and not {self.name}."
            )

    @cached_property
    def _tokenizer(self) -> Any:
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        weights, repository = Path(self.weights), f"timm/{self.name}"
        with fetching_weights(f"the tokenizer.json of {repository}"):
            tokenizer = Tokenizer.from_file(
                str(weights.with_name("tokenizer.json"))
                if weights.is_file()
                else hf_hub_download(repository, "tokenizer.json")
            )
        tokenizer.enable_padding(length=self.model().context_length, pad_id=0)
        return tokenizer
