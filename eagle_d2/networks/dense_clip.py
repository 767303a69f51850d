"""DenseCLIP (Rao et al. 2022): CLIP's image encoder, fine-tuned under pixel-text score maps."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbones import ClipBackbone
from .clip import ImageEncoding
from .clip.image import is_vit
from .layers import SemanticFPN
from .network import Network, Outputs
from .pixel_losses import cross_entropy, resized
from .precision import autocast
from .prompts import LearnedPrompts, Wording

_TEMPERATURE = 0.07
_SCORE_MAP_WEIGHT = 0.4


class ContextAwarePrompting(nn.Module):
    """t + γ ⊙ Decoder(t, image): each image adjusts the class embeddings to what it shows."""

    def __init__(self, text_channels: int, channels: int, layers: int) -> None:
        super().__init__()
        self.text_in, self.image_in, self.out = (
            nn.Sequential(nn.LayerNorm(before), nn.Linear(before, after))
            for before, after in [(text_channels, channels)] * 2 + [(channels, text_channels)]
        )
        self.image_in.append(nn.LayerNorm(channels))
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(
                channels, 4, 4 * channels, 0.1, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.gain = nn.Parameter(torch.full((text_channels,), 1e-4))

    def forward(self, text: Tensor, image: ImageEncoding) -> Tensor:
        """From (C, width) to (B, C, width)."""
        memory = self.image_in(
            torch.cat([image.whole[:, None], image.dense.flatten(2).mT], 1).float()
        )
        queries = self.text_in(text).expand(len(memory), -1, -1)
        for layer in self.layers:
            queries = layer(queries, memory)
        return text + self.gain * self.out(queries)


class DenseCLIP(Network):
    prompts: LearnedPrompts
    open_vocabulary = True

    def __init__(
        self,
        *,
        wording: Wording,
        context_vectors: int = 8,
        context_layers: int = 3,
        hidden_dim: int = 256,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.backbone = ClipBackbone(clip=wording.clip)
        self.prompts = LearnedPrompts(wording, self.classes.names, context_vectors)
        self.context = ContextAwarePrompting(self.prompts.width, hidden_dim, context_layers)
        channels = [shape.channels for shape in self.backbone.output_shape().values()]
        self.pyramid = nn.ModuleList(nn.Identity() for _ in channels)
        self.scored_level = 3  # the map that the score map joins
        if is_vit(self.backbone.model):
            self.pyramid, self.scored_level = _vit_pyramid(channels[0]), 2
        channels[self.scored_level] += len(self.classes)
        self.decoder = SemanticFPN(channels, hidden_dim)
        self.classifier = nn.Sequential(
            nn.Dropout2d(0.1), nn.Conv2d(hidden_dim, len(self.classes), 1)
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run_network(self, images: Tensor, view: str) -> Outputs:
        return self._decode(self.backbone.encode(images), view)

    def supervised_losses(self, outputs: Outputs, labels: Tensor) -> dict[str, Tensor]:
        score_map = cross_entropy(outputs["score_map"] / _TEMPERATURE, labels)
        losses = super().supervised_losses(outputs, labels)
        return losses | {"loss_score_map": _SCORE_MAP_WEIGHT * score_map}

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        """New names take what the score map gives them, and the decoder shares out the rest."""
        image = self.backbone.encode(images)
        decoded = self.class_probabilities(self._decode(image, view))
        trained, names = self.classes.names, self.vocabulary.names
        if names == trained:
            return decoded
        scores = self._score_map(image, self.prompts.class_embeddings(view, self.vocabulary))
        probabilities = resized(scores / _TEMPERATURE, decoded).softmax(1)
        if seen := [index for index, name in enumerate(names) if name in trained]:
            shares = decoded[:, [trained.index(names[index]) for index in seen]] + 1e-12
            mass = probabilities[:, seen].sum(1, keepdim=True)
            probabilities[:, seen] = mass * shares / shares.sum(1, keepdim=True)
        return probabilities

    def _decode(self, image: ImageEncoding, view: str) -> Outputs:
        embed = self.prompts.learning_embeddings if self.training else self.prompts.class_embeddings
        scores = self._score_map(image, embed(view))
        maps = [scale(level) for scale, level in zip(self.pyramid, image.maps, strict=True)]
        maps[self.scored_level] = torch.cat([maps[self.scored_level], scores], 1)
        features = self.decoder(maps)
        return {
            "encoded": image.maps[-1],
            "score_map": scores,
            "features": features,
            "logits": self.classifier(features),
        }

    def _score_map(self, image: ImageEncoding, text: Tensor) -> Tensor:
        """Cosines (B, C, h, w)."""
        with autocast(text.device):
            text = F.normalize(self.context(text, image), dim=-1)
            return torch.einsum("bdhw,bcd->bchw", F.normalize(image.dense.float()), text)


def _vit_pyramid(channels: int) -> nn.ModuleList:
    def enlarge() -> nn.Module:
        return nn.ConvTranspose2d(channels, channels, 2, 2)

    scalings: tuple[list[nn.Module], ...] = (
        [enlarge(), nn.BatchNorm2d(channels), nn.GELU(), enlarge()],
        [enlarge()],
        [],
        [nn.MaxPool2d(2, ceil_mode=True)],
    )
    return nn.ModuleList(nn.Sequential(nn.GroupNorm(1, channels), *layers) for layers in scalings)
