"""A frozen SigLIP 2, as an embedder of patches and texts. It is no part of any checkpoint."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.storage import cached_tensors

from ..frozen_kernels import frozen_kernels
from ..precision import autocast
from ..pretrained import fetching_weights

_NAME, _TAG, _REPOSITORY = "ViT-B-16-SigLIP2", "webli", "timm/ViT-B-16-SigLIP2"


class SigLIP:
    """Loaded on first need. Embeddings are unit vectors."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @torch.no_grad()
    def embed_patches(self, images: Tensor) -> Tensor:
        """(B, width, h, w): each patch goes through the model's pooling as if it were alone."""
        trunk = self._model.visual.trunk.to(images.device)
        images = F.interpolate(
            images.float(), trunk.patch_embed.img_size, mode="bilinear", antialias=True
        )
        pool = trunk.attn_pool
        with frozen_kernels(images.device):
            tokens = trunk.forward_features(images / 127.5 - 1)
            pooled = pool.proj(pool.kv(tokens).chunk(2, -1)[1])
            embedded = pooled + pool.mlp(pool.norm(pooled))
        return F.normalize(embedded.float().mT).unflatten(2, trunk.patch_embed.grid_size)

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """(T, width) on the CPU, cached on disk."""

        @torch.no_grad()
        def encode() -> dict[str, Tensor]:
            # It was trained on lower case without full stops.
            plain = [text.lower().rstrip(".") for text in texts]
            tokens = torch.tensor([text.ids for text in self._tokenizer.encode_batch(plain)])
            with autocast(tokens.device):
                return {"embeddings": F.normalize(self._model.encode_text(tokens))}

        return cached_tensors("prompts", (_NAME, _TAG, list(texts)), encode)["embeddings"]

    @cached_property
    def _model(self) -> Any:
        import open_clip  # takes seconds

        with fetching_weights(_REPOSITORY), torch.inference_mode(False):
            return open_clip.create_model(_NAME, _TAG).eval().requires_grad_(False)

    @cached_property
    def _tokenizer(self) -> Any:
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        with fetching_weights(_REPOSITORY):
            tokenizer = Tokenizer.from_file(hf_hub_download(_REPOSITORY, "tokenizer.json"))
        tokenizer.enable_padding(length=self._model.context_length, pad_id=0)
        return tokenizer
