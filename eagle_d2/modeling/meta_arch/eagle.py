"""EAGLE's network: Mask2Former, classifying by view-condition prompts or by a closed set."""

import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY, build_backbone
from torch import Tensor, nn
from torch.nn import functional as F

from eagle_d2.errors import InputError

from ..context_interaction import SemanticContextInteraction
from ..mask2former import MaskCriterion, PixelDecoder, QueryDecoder, merge_queries
from ..precision import autocast
from ..prompts import ViewPrompts
from ..segmenter import Outputs, Segmenter


class TextClassifier(nn.Module):
    """Scores queries by their cosine with each class's text and with a learned no-object vector."""

    LOGIT_SCALE = 100

    def __init__(self, channels: int, text_channels: int) -> None:
        super().__init__()
        self.projection = nn.Sequential(
            nn.Linear(channels, 4 * channels), nn.ReLU(), nn.Linear(4 * channels, text_channels)
        )
        self.no_object = nn.Parameter(torch.randn(1, text_channels) * text_channels**-0.5)

    def with_no_object(self, class_embeddings: Tensor) -> Tensor:
        return torch.cat([class_embeddings, F.normalize(self.no_object)])

    def forward(self, queries: Tensor, text: Tensor) -> Tensor:
        projected = self.projection(queries).float()
        # Prompts lie close together, and 16 bits would round their differences away.
        with autocast(queries.device):
            return self.LOGIT_SCALE * F.normalize(projected, dim=-1) @ text.T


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
        self.classifier: nn.Module
        if cfg.MODEL.PROMPTS.ENABLED:
            self.prompts = ViewPrompts(cfg, self.classes)
            self.context_interaction = SemanticContextInteraction(
                head.HIDDEN_DIM,
                self.prompts.width,
                cfg.MODEL.PROMPTS.INTERACTION_DIM,
                head.NUM_HEADS,
            )
            self.classifier = TextClassifier(head.HIDDEN_DIM, self.prompts.width)
        else:
            self.classifier = nn.Linear(head.HIDDEN_DIM, len(self.classes) + 1)

    def run_network(self, images: Tensor, view: str) -> Outputs:
        maps = self.pixel_decoder(list(self.backbone(images).values()))
        text: list[Tensor] = []
        if self.prompts is not None and isinstance(self.classifier, TextClassifier):
            text = [self.classifier.with_no_object(self.prompts.class_embeddings(view))]
            maps = self.context_interaction(maps, *text)
        *levels, mask_features = maps
        queries, mask_embeddings = self.query_decoder(levels, mask_features)
        return {
            "class_logits": self.classifier(queries, *text),  # (B, layers + 1, Q, C + 1)
            "mask_embeddings": mask_embeddings,  # (B, layers + 1, Q, channels)
            "mask_features": mask_features,  # (B, H / 4, W / 4, channels)
        }

    def supervised_losses(self, outputs: Outputs, labels: Tensor) -> dict[str, Tensor]:
        return self.criterion(**outputs, labels=labels)

    def class_probabilities(self, outputs: Outputs) -> Tensor:
        return merge_queries(
            outputs["class_logits"][:, -1],
            outputs["mask_embeddings"][:, -1],
            outputs["mask_features"],
        )
