"""Batch norms that follow their batch."""

from torch import nn


def live_batch_norms(network: nn.Module) -> dict[str, nn.Module]:
    """By name, those that take the batch's own statistics in the network's present mode."""
    return {
        name: module
        for name, module in network.named_modules()
        if isinstance(module, nn.BatchNorm2d) and module.training
    }
