"""The geodesic metric as the paper writes it, with its D x D matrix. Tests use it as an oracle."""

import torch
from torch import Tensor


def dense_kernel(source_basis: Tensor, target_basis: Tensor, shortcut: bool = False) -> Tensor:
    """Q of Eq. 11-12, for two (D, N) bases that share no direction."""
    source_axes, cosines, target_axes = torch.linalg.svd(source_basis.T @ target_basis)
    angles = cosines.acos()
    start = source_basis @ source_axes  # Ps U1
    end = target_basis @ target_axes.T  # Pt V
    if shortcut:  # R Rᵀ = I - Ps Psᵀ
        outside = end - start * cosines
    else:
        complement = torch.linalg.qr(source_basis, "complete").Q[:, source_basis.shape[1] :]  # R
        outside = complement @ (complement.T @ end)
    away = -outside / angles.sin()  # R U2, by Eq. 9
    sine_term = (2 * angles).sin() / (2 * angles)
    mixed = (((2 * angles).cos() - 1) / (2 * angles)).diag()
    weights = torch.cat(
        [
            torch.cat([(1 + sine_term).diag(), mixed], 1),
            torch.cat([mixed, (1 - sine_term).diag()], 1),
        ]
    )
    frame = torch.cat([start, away], 1)
    return frame @ weights @ frame.T


def dense_distance(kernel: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Eq. 13."""
    x_mapped, y_mapped = x @ kernel, y @ kernel
    x_length, y_length = (x_mapped * x).sum(1).sqrt(), (y_mapped * y).sum(1).sqrt()
    return 1 - x_mapped @ y.T / (x_length[:, None] * y_length)
