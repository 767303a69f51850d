"""Losses for networks that classify each pixel."""

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import IGNORE
from eagle_d2.distributed import sum_over_processes
from eagle_d2.errors import InputError


def check_labels(labels: Tensor, class_count: int, name: str = "The labels") -> None:
    """A value that is neither a class nor IGNORE would otherwise count as nothing, or as wrong."""
    stray = (labels < 0) | ((labels >= class_count) & (labels != IGNORE))
    meant = f"classes run from 0 to {class_count - 1}, and {IGNORE} is ignored"
    if labels.device.type not in ("cpu", "mps"):  # without waiting for the device
        torch._assert_async(~stray.any(), f"{name} hold another value, but {meant}.")
    elif stray.any():
        raise InputError(f"{name} hold the value {int(labels[stray][0])}, but {meant}.")


def balanced_cross_entropy_and_dice(
    logits: Tensor, labels: Tensor, balance: float
) -> tuple[Tensor, Tensor]:
    """Of logits (B, C, h, w) and labels (B, H, W), over the batch of all processes.

    In the cross-entropy, a pixel weighs its class's pixel count to the power of `-balance`.
    Dice is the mean over the classes that are present.
    """
    check_labels(labels, logits.shape[1])
    truth = one_hot(resized_labels(labels, logits), logits.shape[1])
    log_probabilities = logits.float().contiguous().log_softmax(1)
    probabilities = log_probabilities.exp() * truth.sum(1, keepdim=True)
    terms = (truth, -log_probabilities * truth, probabilities, probabilities * truth)
    labelled, errors, predicted, hits = sum_over_processes(
        torch.stack([term.sum((0, 2, 3)) for term in terms])
    )
    weights = labelled.detach().clamp(min=1) ** -balance
    mean_error = (weights * errors).sum() / (weights * labelled).sum().clamp(min=1e-6)
    present = labelled > 0
    dice = 1 - 2 * hits / (predicted + labelled).clamp(min=1)
    return mean_error, (dice * present).sum() / present.sum().clamp(min=1)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over labelled pixels. Coarse logits are enlarged to a quarter of the labels."""
    logits = logits.float().contiguous()
    if 4 * logits.shape[-1] < labels.shape[-1]:
        logits = F.interpolate(
            logits, [length // 4 for length in labels.shape[1:]], mode="bilinear"
        )
    return balanced_cross_entropy_and_dice(logits, labels, 0)[0]


def surprise(probabilities: Tensor, labels: Tensor) -> Tensor:
    """-log p of each label, at the size of the probabilities: (B, h, w), zero where ignored."""
    check_labels(labels, probabilities.shape[1])
    labels = resized_labels(labels, probabilities).long()
    logs = probabilities.clamp(min=1e-8).log()
    return F.nll_loss(logs, labels, ignore_index=IGNORE, reduction="none")


def resized_labels(labels: Tensor, like: Tensor) -> Tensor:
    """(B, H, W) of any type but bool, at the size of a map, by the nearest pixel."""
    return F.interpolate(labels[:, None], like.shape[-2:], mode="nearest-exact")[:, 0]


def resized(maps: Tensor, like: Tensor) -> Tensor:
    """(B, C, h, w) at the size of another map."""
    if maps.shape[-2:] == like.shape[-2:]:
        return maps
    return F.interpolate(maps, like.shape[-2:], mode="bilinear")


def one_hot(labels: Tensor, class_count: int) -> Tensor:
    """(B, C, H, W) float32, zero where ignored."""
    classes = torch.arange(class_count, device=labels.device, dtype=labels.dtype)
    return (labels[:, None] == classes[:, None, None]).float()
