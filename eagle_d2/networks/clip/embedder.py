"""A frozen model of texts and images, which is no part of any network's weights or checkpoints."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from eagle_d2.errors import InputError
from eagle_d2.storage import cached_tensors, checksum, files_digest

from ..pretrained import WithoutRandomStart, fetching_weights

logger = logging.getLogger(__name__)


class Embedder(ABC):
    """Loaded on first need, so that cached text costs nothing. Embeddings are unit vectors.

    `weights` is an open_clip tag, a file, or "random". If `expected` is given, it must be their
    checksum.
    """

    def __init__(self, name: str, weights: str, expected: str = "") -> None:
        self.name, self.weights, self.expected = name, weights, expected
        origin = files_digest([weights]) if Path(weights).is_file() else weights
        self._identity = (name, origin, expected)
        self._model: Any = None

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @abstractmethod
    def _encode_texts(self, texts: Sequence[str]) -> Tensor: ...

    @abstractmethod
    def _check_layout(self, layout: dict[str, Any]) -> None:
        """Refuses a model, by open_clip's description of it, that this class cannot run."""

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
            return {"embeddings": self._encode_texts(texts)}

        return cached_tensors("prompts", (self._identity, list(texts)), encode)["embeddings"]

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
        self._check_layout(layout)
        logger.info("Loading %s", name)
        repository = origin.get("hf_hub", "").strip("/") or f"open_clip's {name}"
        # Whether the cache was warm must not change the random numbers that follow.
        with (
            torch.random.fork_rng(devices=[]),
            fetching_weights(repository, "MODEL.PROMPTS.CLIP_WEIGHTS"),
            nullcontext() if weights == "random" else WithoutRandomStart(),
        ):
            torch.default_generator.manual_seed(0)
            model = open_clip.create_model(name, None if weights == "random" else weights)
        if self.expected and checksum(model.state_dict()) != self.expected:
            raise InputError(
                f"The weights {weights!r} of {name} are not those that this model was released "
                "with. Check MODEL.PROMPTS.CLIP_WEIGHTS."
            )
        return model.eval().requires_grad_(False)
