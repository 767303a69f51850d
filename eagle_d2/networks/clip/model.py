"""A frozen CLIP, which is no part of any network's weights or checkpoints."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.errors import InputError
from eagle_d2.storage import cached_tensors, checksum, files_digest

from ..feature_cache import FeatureCache
from ..frozen_kernels import frozen_kernels
from ..precision import autocast
from ..pretrained import fetching_weights
from .blocks import run_block
from .image import encode_image, patch_embeddings

logger = logging.getLogger(__name__)

LOGIT_SCALE = 100  # of cosines


class Clip:
    """Loaded on first need, so that cached text costs nothing. Embeddings are unit vectors.

    `weights` is an open_clip tag, a file, or "random". If `expected` is given, it must be their
    checksum.
    """

    def __init__(self, name: str, weights: str, expected: str = "") -> None:
        self.name, self.weights, self.expected = name, weights, expected
        origin = files_digest([weights]) if Path(weights).is_file() else weights
        self._identity = (name, origin, expected)
        self._patches = FeatureCache(("patches", name))
        self._model: Any = None

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def model(self, device: torch.device | None = None) -> Any:
        with torch.inference_mode(False):  # prompts learn through it, also at test time
            if self._model is None:
                self._model = self._load()
            return self._model if device is None else self._model.to(device)

    def checksum(self) -> str:
        return checksum(self.model().state_dict())

    def unload(self) -> None:
        self._model = None

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """(T, width) on the CPU, cached on disk by model and texts."""

        @torch.no_grad()
        def encode() -> dict[str, Tensor]:
            return {"embeddings": self.encode_tokens(self.token_embeddings(texts))}

        return cached_tensors("prompts", (self._identity, list(texts)), encode)["embeddings"]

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

    def _load(self) -> Any:
        import open_clip  # takes seconds, and a cache hit does without it

        name, weights = self.name, self.weights
        if name not in open_clip.list_models():
            raise InputError(f"MODEL.PROMPTS.CLIP_MODEL: open_clip has no model {name!r}.")
        layout, origin = (
            open_clip.get_model_config(name),
            open_clip.get_pretrained_cfg(name, weights),
        )
        if origin.get("quick_gelu") and not layout.get("quick_gelu"):
            raise InputError(
                f"The {weights} weights were trained with QuickGELU. "
                f"Set MODEL.PROMPTS.CLIP_MODEL to {name}-quickgelu."
            )
        options = {*layout["text_cfg"], *layout["vision_cfg"], *layout}
        if options & {"custom_text", "hf_tokenizer_name", "timm_model_name", "pool_type"}:
            raise InputError(
                f"MODEL.PROMPTS.CLIP_MODEL: {name} is not built as OpenAI's ViTs and ResNets are."
            )
        logger.info("Loading %s", name)
        repository = origin.get("hf_hub", "").strip("/") or f"open_clip's {name}"
        # Whether the cache was warm must not change the random numbers that follow.
        with (
            torch.random.fork_rng(devices=[]),
            fetching_weights(repository, "MODEL.PROMPTS.CLIP_WEIGHTS"),
        ):
            torch.default_generator.manual_seed(0)
            model = open_clip.create_model(name, None if weights == "random" else weights)
        if self.expected and checksum(model.state_dict()) != self.expected:
            raise InputError(
                f"The weights {weights!r} of {name} are not those that this model was released "
                "with. Check MODEL.PROMPTS.CLIP_WEIGHTS."
            )
        self._tokenizer = open_clip.get_tokenizer(name)
        return model.eval().requires_grad_(False)
