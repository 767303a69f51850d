"""Cross-view distances: EAGLE's geodesic flow metric (Eq. 8-13) and its plain controls.

Shapes: D is the vector length, N a subspace's rank, R the smaller of the two ranks.
"""

import math
from typing import Protocol

import torch
from torch import Tensor

# Below this angle the closed forms cancel badly, and two series terms are exact to 1e-10.
_SMALL_ANGLE = 5e-3


class Metric(Protocol):
    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        """All distances between x (..., B, D) and y (..., M, D): (..., B, M), within [0, 2]."""


class GeodesicFlow:
    """One minus the cosine of two vectors, projected along the geodesic between two subspaces.

    The bases are (..., D, N) with orthonormal columns; leading dimensions broadcast. Their ranks
    may differ, and then the R closest pairs of directions are used. Gradients reach the vectors,
    not the bases. The long products run in the source basis's dtype, also under autocast, so
    16-bit bases trade a little accuracy for speed and memory.

    The paper's D x D matrix Q is never formed. With the thin SVD Psᵀ Pt = U cos(ω) Vᵀ,
    a = x Ps U and b = x Pt V, Eq. 10 is Σ p (a a' + b b') + q (a b' + b a'), which is the plain
    inner product of the embeddings [√((p+q)/2) (a+b), √((p-q)/2) (a-b)].
    """

    def __init__(self, source_basis: Tensor, target_basis: Tensor) -> None:
        if min(source_basis.ndim, target_basis.ndim) < 2 or (
            source_basis.shape[-2] != target_basis.shape[-2]
        ):
            raise ValueError(
                "Bases must be (..., D, N) with the same D, but are "
                f"{tuple(source_basis.shape)} and {tuple(target_basis.shape)}."
            )
        self.source_basis = source_basis.detach()
        self.target_basis = target_basis.detach().to(source_basis.dtype)
        with _no_autocast(source_basis):
            overlap = _coordinates(self.source_basis.mT, self.target_basis)
            # On the CPU, as the matrix is small and Apple's GPU has no float64.
            source_axes, cosines, target_axes = torch.linalg.svd(
                overlap.cpu().double(), full_matrices=False
            )
        self.angles = cosines.clamp(max=1).acos()  # (..., R), ascending, on the CPU
        self._axes = (_like(source_axes, overlap), _like(target_axes.mT, overlap))
        same, cross = _flow_integrals(self.angles[..., None, :])
        even, odd = ((same + cross) / 2).sqrt(), ((same - cross) / 2).sqrt()
        # (..., N, 2R): from coordinates in a basis to the embedding
        self._source_map = _like(torch.cat([source_axes * even, source_axes * odd], -1), overlap)
        self._target_map = _like(
            torch.cat([target_axes.mT * even, -target_axes.mT * odd], -1), overlap
        )

    def basis_at(self, position: float) -> Tensor:
        """Π(ν) of Eq. 8, (..., D, R): from the source's subspace at 0 to the target's at 1."""
        ends = zip((self.source_basis, self.target_basis), self._axes, strict=True)
        source, target = (basis.to(axes.dtype) @ axes for basis, axes in ends)
        turns = _like(self.angles[..., None, :] / math.pi, source)
        # sin(νω) / sin ω, in a form that is finite at ω = 0
        left, gone = (
            part * (part * turns).sinc() / turns.sinc() for part in (1 - position, position)
        )
        return left * source + gone * target

    def embed(self, x: Tensor) -> Tensor:
        """(..., B, D) to (..., B, 2R). Inner products of embeddings are Eq. 10."""
        if x.shape[-1] != self.source_basis.shape[-2]:
            raise ValueError(
                f"Vectors have length {x.shape[-1]}, but the bases have "
                f"D = {self.source_basis.shape[-2]}."
            )
        with _no_autocast(x):
            x = x.to(self.source_basis.dtype)
            return (
                _coordinates(x, self.source_basis) @ self._source_map
                + _coordinates(x, self.target_basis) @ self._target_map
            )

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        """Eq. 13. A vector with no part in either subspace is at distance 1 from all others."""
        with _no_autocast(x):
            if x.shape == y.shape and x.requires_grad == y.requires_grad:
                # Reading the bases is much of the cost, so read them once.
                x, y = self.embed(torch.cat([x, y], -2)).chunk(2, -2)
            else:
                x, y = self.embed(x), self.embed(y)
            return (1 - _unit(x) @ _unit(y).mT).clamp(0, 2)


class Cosine:
    """One minus the cosine of two vectors, within the span of `basis` (D, N) if there is one."""

    def __init__(self, basis: Tensor | None = None) -> None:
        self.basis = basis

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        with _no_autocast(x):
            if self.basis is not None:
                x, y = x @ self.basis, y @ self.basis
            return (1 - _unit(x) @ _unit(y).mT).clamp(0, 2)


class Euclidean:
    """The distance between vectors scaled to unit length, so that its range is the geodesic's."""

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        dtype = torch.promote_types(x.dtype, torch.float32)
        with _no_autocast(x):
            x, y = _unit(x.to(dtype)), _unit(y.to(dtype))
            # Through inner products; the direct mode's gradient takes B x M x D of memory.
            return torch.cdist(x, y, compute_mode="use_mm_for_euclid_dist")


def _like(exact: Tensor, other: Tensor) -> Tensor:
    """Rounded first, so that no float64 reaches the device."""
    return exact.to(other.dtype).to(other.device)


def _coordinates(vectors: Tensor, basis: Tensor) -> Tensor:
    """(..., B, D) @ (..., D, N), in at least float32."""
    if basis.dtype.itemsize >= 4:
        return vectors @ basis
    # A 16-bit product rounds its result. Over many partial products the errors average out.
    blocks = (math.gcd(basis.shape[-2], 64), -1)
    partial = vectors.unflatten(-1, blocks).transpose(-2, -3) @ basis.unflatten(-2, blocks)
    return partial.sum(-3, dtype=torch.float32)


def _flow_integrals(angles: Tensor) -> tuple[Tensor, Tensor]:
    """p and q: the integrals over the path of a pair's squared weight and of its two weights."""
    small = angles < _SMALL_ANGLE
    safe = angles.masked_fill(small, 1)
    denominator = 2 * safe.sin() ** 2
    same = (1 - (2 * safe).sin() / (2 * safe)) / denominator
    cross = (safe.sin() / safe - safe.cos()) / denominator
    return (
        torch.where(small, 1 / 3 + 2 * angles**2 / 45, same),
        torch.where(small, 1 / 6 + 7 * angles**2 / 180, cross),
    )


def _unit(vectors: Tensor) -> Tensor:
    """Zero vectors stay zero, with a zero gradient; `F.normalize` would give them 1e12."""
    length = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
    return vectors / length.masked_fill(length == 0, torch.inf)


def _no_autocast(tensor: Tensor) -> torch.autocast:
    return torch.autocast(tensor.device.type, enabled=False)
