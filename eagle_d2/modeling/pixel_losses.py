"""Losses for networks that classify each pixel."""

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.distributed import sum_over_processes


def balanced_cross_entropy_and_dice(
    logits: Tensor, labels: Tensor, balance: float
) -> tuple[Tensor, Tensor]:
    """Of logits (B, C, h, w) and labels (B, H, W), over the batch of all processes.

    In the cross-entropy, a pixel weighs its class's pixel count to the power of `-balance`.
    Dice is the mean over the classes that are present.
    """
    labels = F.interpolate(labels[:, None], logits.shape[-2:], mode="nearest-exact")
    classes = torch.arange(logits.shape[1], device=labels.device, dtype=labels.dtype)
    truth = (labels == classes[:, None, None]).float()
    log_probabilities = logits.float().contiguous().log_softmax(1)
    probabilities = log_probabilities.exp() * truth.sum(1, keepdim=True)
    terms = (truth, -log_probabilities * truth, probabilities, probabilities * truth)
    labelled, surprise, predicted, hits = sum_over_processes(
        torch.stack([term.sum((0, 2, 3)) for term in terms])
    )
    weights = labelled.detach().clamp(min=1) ** -balance
    cross_entropy = (weights * surprise).sum() / (weights * labelled).sum().clamp(min=1e-6)
    present = labelled > 0
    dice = 1 - 2 * hits / (predicted + labelled).clamp(min=1)
    return cross_entropy, (dice * present).sum() / present.sum().clamp(min=1)
