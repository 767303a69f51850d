"""EAGLE's network: Mask2Former, classifying by view-condition prompts or by a closed set."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eagle_d2.errors import InputError

from .backbones import Backbone
from .clip import LOGIT_SCALE
from .context_interaction import SemanticContextInteraction
from .mask2former import MaskCriterion, PixelDecoder, QueryDecoder, merge_queries
from .network import Network, Outputs
from .precision import autocast
from .prompts import ViewPrompts, Wording


class TextClassifier(nn.Module):
    """Scores queries by their cosine with each class's text and with a learned no-object vector."""

    def __init__(self, channels: int, text_channels: int) -> None:
        super().__init__()
        self.projection = nn.Sequential(
            nn.Linear(channels, 4 * channels), nn.ReLU(), nn.Linear(4 * channels, text_channels)
        )
        self.no_object = nn.Parameter(torch.randn(1, text_channels) * text_channels**-0.5)

    def with_no_object(self, class_embeddings: Tensor) -> Tensor:
        return torch.cat([class_embeddings, F.normalize(self.no_object)])

    def embed(self, queries: Tensor) -> Tensor:
        return F.normalize(self.projection(queries).float(), dim=-1)

    def forward(self, queries: Tensor, text: Tensor) -> Tensor:
        embedded = self.embed(queries)
        # Prompts lie close together, and 16 bits would round their differences away.
        with autocast(queries.device):
            return LOGIT_SCALE * embedded @ text.T


class EAGLE(Network):
    """Without a `wording`, it is the closed-set Mask2Former."""

    def __init__(
        self,
        *,
        backbone: Backbone,
        wording: Wording | None = None,
        criterion: MaskCriterion | None = None,
        hidden_dim: int = 256,
        num_heads: int = 8,
        num_queries: int = 100,
        encoder_layers: int = 6,
        encoder_feedforward_dim: int = 1024,
        decoder_layers: int = 9,
        decoder_feedforward_dim: int = 2048,
        interaction_dim: int = 2048,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.backbone = backbone
        channels = [shape.channels for shape in backbone.output_shape().values()]
        if len(channels) != 4:
            raise InputError("MODEL.BACKBONE.NAME: EAGLE needs four levels, as TimmBackbone gives.")
        self.pixel_decoder = PixelDecoder(
            channels, hidden_dim, num_heads, encoder_layers, encoder_feedforward_dim
        )
        self.query_decoder = QueryDecoder(
            num_queries, hidden_dim, num_heads, decoder_layers, decoder_feedforward_dim
        )
        self.criterion = criterion or MaskCriterion()
        self.classifier: Any
        self.open_vocabulary = wording is not None
        if wording is not None:
            self.prompts = self.build_prompts(wording)
            self.context_interaction = SemanticContextInteraction(
                hidden_dim, self.prompts.width, interaction_dim, num_heads
            )
            self.classifier = TextClassifier(hidden_dim, self.prompts.width)
        else:
            self.classifier = nn.Linear(hidden_dim, len(self.classes) + 1)

    def build_prompts(self, wording: Wording) -> ViewPrompts:
        prompts = ViewPrompts(wording, self.classes.names)
        for view in (self.source_view, self.target_view):
            prompts.class_embeddings(view)  # so that a failure comes before training
        prompts.clip.unload()
        return prompts

    def run_network(self, images: Tensor, view: str) -> Outputs:
        return self.decode(images, self.prompts and self.prompts.class_embeddings(view))

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        text = self.prompts and self.prompts.class_embeddings(view, self.vocabulary)
        return self.class_probabilities(self.decode(images, text))

    def decode(self, images: Tensor, class_embeddings: Any) -> Outputs:
        """The embeddings (C, width) are None for a closed set."""
        encoded = list(self.backbone(images).values())
        maps, text = self.pixel_decoder(encoded), []
        if class_embeddings is not None:
            text = [self.classifier.with_no_object(class_embeddings)]
            maps = self.context_interaction(maps, *text)
        *levels, mask_features = maps
        queries, mask_embeddings = self.query_decoder(levels, mask_features)
        return {
            "class_logits": self.classifier(queries, *text),  # (B, layers + 1, Q, C + 1)
            "mask_embeddings": mask_embeddings,  # (B, layers + 1, Q, channels)
            "mask_features": mask_features,  # (B, H / 4, W / 4, channels)
            "queries": queries[:, -1],
            "features": mask_features.permute(0, 3, 1, 2),
            "encoded": encoded[-1],
        }

    def supervised_losses(self, outputs: Outputs, labels: Tensor) -> dict[str, Tensor]:
        return self.criterion(
            outputs["class_logits"], outputs["mask_embeddings"], outputs["mask_features"], labels
        )

    def class_probabilities(self, outputs: Outputs) -> Tensor:
        return merge_queries(
            outputs["class_logits"][:, -1],
            outputs["mask_embeddings"][:, -1],
            outputs["mask_features"],
        )
