"""From queries to masks, and from masks to class probabilities."""

from torch import Tensor

from ..precision import autocast


def mask_logits(embeddings: Tensor, features: Tensor) -> Tensor:
    """Embeddings (B, Q, channels) against features (B, ..., channels): (B, Q, ...)."""
    logits = embeddings.to(features.dtype) @ features.flatten(1, -2).mT
    return logits.unflatten(2, features.shape[1:-1])


def merge_queries(class_logits: Tensor, embeddings: Tensor, features: Tensor) -> Tensor:
    """Class probabilities (B, C, h, w): Σ p(class) σ(mask) over queries, scaled to sum to one."""
    with autocast(features.device):
        masks = mask_logits(embeddings, features).float()
        return weigh_masks(class_logits.float().softmax(-1)[..., :-1], masks)


def weigh_masks(class_scores: Tensor, masks: Tensor) -> Tensor:
    """As `merge_queries`, from scores (B, Q, C) and mask logits (B, Q, h, w)."""
    with autocast(masks.device):
        scores = class_scores.mT @ masks.sigmoid().flatten(2)
        scores = scores + 1e-12  # a pixel that no mask claims is undecided, not 0 / 0
        return (scores / scores.sum(1, keepdim=True)).unflatten(2, masks.shape[2:])
