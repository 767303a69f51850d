"""EAGLE's network: Mask2Former, classifying by view-condition prompts or by a closed set."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY, build_backbone
from torch import Tensor, nn
from torch.nn import functional as F

from eagle_d2.errors import InputError

from ..clip import LOGIT_SCALE, Clip
from ..context_interaction import SemanticContextInteraction
from ..mask2former import MaskCriterion, PixelDecoder, QueryDecoder, merge_queries
from ..precision import autocast
from ..prompts import ViewPrompts
from ..segmenter import Outputs, Segmenter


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


@META_ARCH_REGISTRY.register()
class EAGLE(Segmenter):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg)
        head = cfg.MODEL.MASK_FORMER
        self.backbone = build_backbone(cfg)
        if len(self.backbone.output_shape()) != 4:
            raise InputError("MODEL.BACKBONE.NAME: EAGLE needs four levels, as TimmBackbone gives.")
        self.pixel_decoder = PixelDecoder(
            [shape.channels for shape in self.backbone.output_shape().values()],
            head.HIDDEN_DIM,
            head.NUM_HEADS,
            head.ENCODER_LAYERS,
            head.ENCODER_FEEDFORWARD_DIM,
        )
        self.query_decoder = QueryDecoder(
            head.NUM_QUERIES,
            head.HIDDEN_DIM,
            head.NUM_HEADS,
            head.DECODER_LAYERS,
            head.DECODER_FEEDFORWARD_DIM,
        )
        self.criterion = MaskCriterion.from_config(cfg)
        self.classifier: Any
        if self.is_open(cfg):
            self.prompts = self.build_prompts(cfg)
            self.context_interaction = SemanticContextInteraction(
                head.HIDDEN_DIM,
                self.prompts.width,
                cfg.MODEL.PROMPTS.INTERACTION_DIM,
                head.NUM_HEADS,
            )
            self.classifier = TextClassifier(head.HIDDEN_DIM, self.prompts.width)
        else:
            self.classifier = nn.Linear(head.HIDDEN_DIM, len(self.classes) + 1)

    @classmethod
    def is_open(cls, cfg: CfgNode) -> bool:
        return cfg.MODEL.PROMPTS.ENABLED

    def build_prompts(self, cfg: CfgNode) -> ViewPrompts:
        prompts = ViewPrompts(cfg, Clip.from_config(cfg))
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
