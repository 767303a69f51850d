"""What the distances from a region to a bank of labelled ones say of its classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.geodesic import Metric

from .regions import Bank

_TEMPERATURES = torch.logspace(-2.5, 0, 21).tolist()
_PROBE_RIDGE = 0.1
# The bank has as many people as roads. Half of that is undone, as shares differ between the views.
_PRIOR_POWER = 0.5


class Judge(Protocol):
    def __call__(self, features: Tensor) -> Tensor:
        """From regions (..., D) to the probabilities of their classes (..., C)."""


@dataclass(frozen=True)
class Relation:
    """A region resembles each of the bank's by a softmax of -D_x / τ, and so do its classes."""

    metric: Metric
    bank: Bank
    temperature: float
    confusion: Tensor  # (C, C): what the regions of each of the bank's classes are taken for

    @classmethod
    def fitted(cls, metric: Metric, bank: Bank) -> Relation:
        """With the τ at which each street region's classes follow best from other crops'."""
        distances = metric.distance(bank.features, bank.features)
        distances.masked_fill_(bank.crops[:, None] == bank.crops, torch.inf)

        def votes(temperature: float) -> Tensor:
            return (distances / -temperature).softmax(1) @ bank.labels

        temperature = best_temperature(votes, bank.labels)
        return cls(metric, bank, temperature, F.normalize(bank.labels.T @ votes(temperature), 1))

    def __call__(self, features: Tensor) -> Tensor:
        distances = self.metric.distance(features.flatten(0, -2), self.bank.features)
        votes = (distances / -self.temperature).softmax(1) @ self.bank.labels
        return _with_prior(votes, self.bank).unflatten(0, features.shape[:-1])


class LinearProbe:
    """The control without distances: hard labels from a classifier of the same bank."""

    def __init__(self, bank: Bank) -> None:
        self._bank = bank
        self._weights = weights = bank.features.new_zeros(
            bank.features.shape[1], bank.labels.shape[1]
        )

        def loss() -> Tensor:
            logits = bank.features @ weights
            errors = (logits.softmax(1) - bank.labels) / len(logits)
            weights.grad = bank.features.T @ errors + 2 * _PROBE_RIDGE * weights
            return F.cross_entropy(logits, bank.labels) + _PROBE_RIDGE * weights.square().sum()

        torch.optim.LBFGS([weights], max_iter=60, line_search_fn="strong_wolfe").step(loss)

    def __call__(self, features: Tensor) -> Tensor:
        return _with_prior((features @ self._weights).softmax(-1), self._bank)


def best_temperature(predict: Callable[[float], Tensor], truth: Tensor) -> float:
    """The one whose probabilities have the least cross-entropy with the true ones."""
    errors = [-(truth * (predict(at) + 1e-4).log()).sum() for at in _TEMPERATURES]
    return _TEMPERATURES[int(torch.stack(errors).argmin())]


def _with_prior(votes: Tensor, bank: Bank) -> Tensor:
    prior = bank.class_shares / bank.labels.mean(0).clamp(min=1e-6)
    return F.normalize(votes * prior**_PRIOR_POWER, 1, -1)
