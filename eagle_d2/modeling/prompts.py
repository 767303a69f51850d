"""View-condition prompts, embedded by a frozen CLIP text encoder."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from eagle_d2.data import ClassSet
from eagle_d2.errors import InputError
from eagle_d2.storage import cached_tensors, files_digest

from .precision import autocast
from .pretrained import fetching_weights

logger = logging.getLogger(__name__)

# The words for a class. A class that is not listed is called by its name.
SYNONYMS = {
    "road": ("road", "street", "asphalt road"),
    "building": ("building", "house", "roof"),
    "car": ("car", "truck", "bus"),
    "tree": ("tree", "tree canopy"),
    "terrain": ("terrain", "grass", "lawn", "low vegetation"),
    "person": ("person", "pedestrian", "cyclist"),
    "other": ("background", "sidewalk", "fence", "pole", "sky"),
}


class ViewPrompts(nn.Module):
    """Text embeddings of the classes, as seen from any view.

    The encoder is no part of the model or its checkpoints. It runs once for each view, and the
    result is cached on disk by encoder and full prompt text.
    """

    def __init__(self, cfg: CfgNode, classes: ClassSet) -> None:
        super().__init__()
        options = cfg.MODEL.PROMPTS
        self.encoder = (options.CLIP_MODEL, options.CLIP_WEIGHTS)
        self.templates = tuple(options.TEMPLATES)
        self.view_template = options.VIEW_TEMPLATE if options.VIEW_CONDITION else ""
        self.words = [SYNONYMS.get(name, (name,)) for name in classes.names]
        self._embeddings: dict[tuple[str, torch.device], tuple[Tensor, Tensor]] = {}
        self.register_buffer("_placement", torch.zeros(0), persistent=False)
        self.width = self.class_embeddings(cfg.DATASETS.SOURCE_VIEW).shape[1]
        self.class_embeddings(cfg.DATASETS.TARGET_VIEW)  # so that a failure comes before training

    def texts(self, view: str) -> list[list[str]]:
        """For each class, every one of its words in every template."""
        ending = f" {self.view_template.format(view)}." if self.view_template else "."
        return [
            [template.format(word) + ending for word in words for template in self.templates]
            for words in self.words
        ]

    def prompt_embeddings(self, view: str) -> Tensor:
        """(P, width) unit vectors, one for each prompt of each class."""
        return self._embed(view)[0]

    def class_embeddings(self, view: str) -> Tensor:
        """(C, width) unit vectors, each the mean direction of a class's prompts."""
        return self._embed(view)[1]

    def _embed(self, view: str) -> tuple[Tensor, Tensor]:
        device = self.get_buffer("_placement").device
        if (view, device) not in self._embeddings:
            texts = self.texts(view)
            # A first call may come under inference mode, but the result is also used in training.
            with torch.inference_mode(False):
                flat = [text for group in texts for text in group]
                prompts = embed_texts(flat, *self.encoder).to(device)
                means = [group.mean(0) for group in prompts.split([len(group) for group in texts])]
                self._embeddings[view, device] = prompts, F.normalize(torch.stack(means))
        return self._embeddings[view, device]


def embed_texts(texts: Sequence[str], model_name: str, weights: str) -> Tensor:
    """(T, width) unit vectors. `weights` is an open_clip tag, a file, or "random"."""

    @torch.no_grad()
    def encode() -> dict[str, Tensor]:
        import open_clip  # takes seconds, and a cache hit does without it

        if model_name not in open_clip.list_models():
            raise InputError(f"MODEL.PROMPTS.CLIP_MODEL: open_clip has no model {model_name!r}.")
        if open_clip.get_pretrained_cfg(model_name, weights).get("quick_gelu") and (
            not open_clip.get_model_config(model_name).get("quick_gelu")
        ):
            raise InputError(
                f"The {weights} weights were trained with QuickGELU. "
                f"Set MODEL.PROMPTS.CLIP_MODEL to {model_name}-quickgelu."
            )
        tokens = open_clip.get_tokenizer(model_name)(list(texts))
        for text, last_token in zip(texts, tokens[:, -1], strict=True):
            if last_token:
                raise InputError(f"This prompt is too long for {model_name}: {text!r}")
        logger.info("Embedding %d prompts with %s", len(texts), model_name)
        # Whether the cache was warm must not change the random numbers that follow.
        with (
            torch.random.fork_rng(devices=[]),
            fetching_weights(f"open_clip's {model_name}", "MODEL.PROMPTS.CLIP_WEIGHTS"),
        ):
            torch.default_generator.manual_seed(0)
            model = open_clip.create_model(model_name, None if weights == "random" else weights)
        with autocast(tokens.device):
            parts = [model.eval().encode_text(part, normalize=True) for part in tokens.split(64)]
        return {"embeddings": torch.cat(parts)}

    source = files_digest([weights]) if Path(weights).is_file() else weights
    return cached_tensors("prompts", (model_name, source, list(texts)), encode)["embeddings"]
