"""Principal subspaces of long vectors, through the small Gram matrix of the samples."""

import torch
from torch import Tensor

# Directions kept beyond the rank asked for, so that late samples can still promote them.
_SPARE_DIRECTIONS = 32
_MOST_SAMPLES_AT_ONCE = 1024  # the Gram matrix's decomposition takes cubic time


def principal_basis(samples: Tensor, rank: int) -> Tensor:
    """The leading principal directions of samples (M, D), as orthonormal columns (D, N).

    N is `rank`, or less if the centred samples span fewer directions.
    """
    pca = StreamingPCA(rank)
    pca.update(samples)
    return pca.basis()


class StreamingPCA:
    """PCA of a stream, in linear time and in memory that does not depend on its length.

    It is exact while the samples span no more than `rank` + 32 directions. Past that, the weakest
    directions are dropped whenever as many samples have arrived again.
    """

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self._capacity = rank + _SPARE_DIRECTIONS
        self._waiting: list[Tensor] = []
        self._count = 0
        self._mean = torch.zeros(())
        self._sketch: Tensor | None = None  # (K, D): orthogonal rows with the samples' scatter

    def update(self, samples: Tensor) -> None:
        """Add samples (M, D)."""
        for part in samples.detach().split(_MOST_SAMPLES_AT_ONCE):
            self._waiting.append(part.to(torch.promote_types(part.dtype, torch.float32)))
            if sum(map(len, self._waiting)) >= self._capacity:
                self._absorb()

    def basis(self) -> Tensor:
        """(D, N) orthonormal columns, strongest first."""
        if self._waiting:
            self._absorb()
        if self._sketch is None:
            raise ValueError("PCA needs at least one sample.")
        directions = self._sketch[: self.rank]
        return (directions / directions.norm(dim=1, keepdim=True)).mT

    def _absorb(self) -> None:
        added = sum(map(len, self._waiting))
        total = self._count + added
        earlier = [] if self._sketch is None else [self._mean[None], self._sketch]
        rows = torch.cat(self._waiting + earlier)
        self._waiting, self._sketch = [], None
        mean = rows[:added].mean(0)
        rows[:added] -= mean
        if earlier:
            # The scatter of two groups is the sum of theirs and that of their two means.
            rows[added] = (mean - self._mean) * (self._count * added / total) ** 0.5
            mean = torch.lerp(self._mean, mean, added / total)
        del earlier
        self._mean, self._count = mean, total

        with torch.autocast(rows.device.type, enabled=False):
            # On the CPU, as the matrix is small and Apple's GPU has no float64.
            energies, axes = torch.linalg.eigh((rows @ rows.mT).cpu().double())
            # Weaker directions are rounding error, of the Gram matrix or of the centring.
            epsilon = torch.finfo(rows.dtype).eps
            noise = 30 * epsilon * (energies[-1] + epsilon * total * mean.square().sum().cpu())
            kept = min(int((energies > noise).sum()), self._capacity)
            self._sketch = axes.flip(1)[:, :kept].mT.to(rows.dtype).to(rows.device) @ rows
