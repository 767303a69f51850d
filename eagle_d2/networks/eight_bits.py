"""Matrices whose rows are whole multiples of a step each, so that a byte holds a weight."""

import torch
from torch import Tensor


def to_bytes(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest int8 counts, and float32 steps (..., 1) whose product with them is exact.

    A step has so few digits that this product gives the same counts and steps again.
    """
    steps = (matrix.float().abs().amax(-1, keepdim=True) / 127).bfloat16().float()
    return (matrix / steps).nan_to_num(0).round().clamp(-127, 127).to(torch.int8), steps


def rounded_to_bytes(matrix: Tensor) -> Tensor:
    counts, steps = to_bytes(matrix)
    return counts * steps
