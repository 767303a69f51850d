"""A linear classifier of described spots. It knows nothing of files or pictures.

Labels say what a class looks like, but not how common it is: a user clicks as often on people as
on roads. So each class's share is estimated from unlabelled spots, by the EM of Saerens et al.
(2002), and the loss is adjusted for the difference.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import OTHER, ClassSet

from .examples import Examples

_DIRECTIONS, _WHITENING = 512, 0.25  # of the backbone's features, and the power of their variance
_HIDDEN_LENGTH, _OPINION_SCALE = 0.7, 0.1  # beside the backbone's features, whose length is 1
_RIDGE, _KNOWN_RIDGE = 0.02, 0.2  # the second holds classes to the base model's of that name
_TRUST, _NEUTRAL_LOG = 0.8, -3  # in the base model's log p, and the one that says nothing
_SHARE_ROUNDS, _ITERATIONS = 4, 40
_CLICKS_FOR_A_SHARE, _KNOWN_SURPLUS = 12, 2.0
_SURVEY_WORTH = 160  # clicks, that all the unlabelled spots count as


class Head(NamedTuple):
    weight: Tensor  # (C, D)
    bias: Tensor  # (C,)


class _Rows(NamedTuple):
    inputs: Tensor  # (N, d)
    offsets: Tensor  # (N, C), added to the logits
    targets: Tensor  # (N, C) probabilities, times each row's weight


class Space:
    """The coordinates in which classes are learned, from the `survey` (M, D) of any spots.

    `widths` are those of `Features`.
    """

    def __init__(self, survey: Tensor, widths: tuple[int, int]) -> None:
        self.survey, self.mean = survey, survey.mean(0)
        self.basis = _basis(survey - self.mean, *widths)
        self.survey_inputs = self.inputs(survey)

    def inputs(self, described: Tensor) -> Tensor:
        return F.pad((described - self.mean) @ self.basis, (0, 1), value=1)


def untaught_head(names: Sequence[str], base_names: Sequence[str], width: int) -> Head:
    """A known class is as likely as the base model finds it, and `other` is none of those."""
    origins = _origins(names, base_names)
    is_other = torch.tensor([float(name == OTHER) for name in names])[:, None]
    weight = _TRUST * torch.cat([origins, is_other * origins.amax(0)], 1)
    bias = -_TRUST * _NEUTRAL_LOG * weight.any(1)
    return Head(F.pad(weight, (width - weight.shape[1], 0)), bias)


class Learner:
    """`described` (N, D) are the examples' descriptions."""

    def __init__(
        self,
        names: Sequence[str],
        base_names: Sequence[str],
        space: Space,
        examples: Examples,
        described: Tensor,
    ) -> None:
        self._examples, self._space = examples, space
        origins = _origins(names, base_names)
        self._start = untaught_head(names, base_names, len(space.mean))
        # Only the mean of the classes that share an origin is held, so they can be told apart.
        kin = origins @ origins.T
        self._ridge = _RIDGE * torch.eye(len(names)) + _KNOWN_RIDGE * kin / kin.sum(1).clamp(min=1)
        targets = F.one_hot(torch.from_numpy(examples.labels), len(names))
        targets = targets * torch.from_numpy(examples.weights)[:, None]
        # With a few clicks, a class is found only near those and so seems ever rarer, until it is
        # not found at all. So its share is believed only as it gains labels.
        self._belief = (targets.sum(0) / _CLICKS_FOR_A_SHARE).clamp(max=1).square()
        # The base model already knows that its own classes are rare, and finds them.
        self._most_surplus = torch.where(origins.any(1), _KNOWN_SURPLUS, torch.inf)
        self._labelled = _Rows(space.inputs(described), F.linear(described, *self._start), targets)
        self._survey = space.survey_inputs, F.linear(space.survey, *self._start)
        self.shares = torch.full((len(names),), 1 / len(names))  # of the footage; `learn` sets them

    def learn(self) -> Head:
        inputs, offsets = self._survey
        weights = None
        for _ in range(_SHARE_ROUNDS):
            weights = self._fit(self._adjusted(self._labelled), weights)
            guesses = (inputs @ weights + offsets).softmax(1)
            self.shares = F.normalize(guesses.mean(0) + 1e-4, 1, 0)
        # Surer versions of its own guesses move the borders to where few spots lie.
        surer = F.normalize(guesses.square(), 1) * _SURVEY_WORTH / len(guesses)
        both = zip(self._adjusted(self._labelled), (inputs, offsets, surer), strict=True)
        weights = self._fit(_Rows(*map(torch.cat, both)), weights)
        weight = (self._space.basis @ weights[:-1]).T
        return Head(
            weight + self._start.weight, weights[-1] - weight @ self._space.mean + self._start.bias
        )

    def held_out(self) -> Tensor:
        """(N, C): each example's probabilities, as learned from the other folds alone.

        They are NaN where those folds lack its class.
        """
        folds, labels = self._examples.folds(), self._examples.labels
        inputs, offsets, targets = self._labelled
        probabilities = torch.full_like(targets, torch.nan)
        for fold in np.unique(folds):
            rest = folds != fold
            if (asked := ~rest & np.isin(labels, labels[rest])).any():
                weights = self._fit(self._adjusted(_Rows(*(at[rest] for at in self._labelled))))
                probabilities[asked] = (inputs[asked] @ weights + offsets[asked]).softmax(1)
        return probabilities

    def _adjusted(self, rows: _Rows) -> _Rows:
        """By how much more common each class is among these labels than in the footage."""
        labelled = F.normalize(rows.targets.sum(0) + 0.01, 1, 0)
        surplus = (labelled / self.shares).log().minimum(self._most_surplus)
        return rows._replace(offsets=rows.offsets + self._belief * surplus)

    def _fit(self, rows: _Rows, start: Tensor | None = None) -> Tensor:
        """(d, C) that minimise the cross-entropy and the ridge."""
        inputs, offsets, targets = rows
        weights = torch.zeros(inputs.shape[1], len(self._ridge)) if start is None else start.clone()
        totals = targets.sum(1, keepdim=True)

        def loss() -> Tensor:
            logs, pull = (inputs @ weights + offsets).log_softmax(1), weights @ self._ridge
            weights.grad = pull + ((logs.exp() * totals - targets).T @ inputs).T
            return (pull * weights).sum() / 2 - (logs * targets).sum()

        torch.optim.LBFGS(
            [weights], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
        ).step(loss)
        return weights


def _basis(centred: Tensor, hidden_width: int, opinion_width: int) -> Tensor:
    """(D, d): the backbone's main directions in this footage, and the other parts rescaled."""
    widths = [centred.shape[1] - hidden_width - opinion_width, hidden_width, opinion_width]
    tokens, hidden, _ = centred.split(widths, 1)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        _, lengths, directions = torch.svd_lowrank(
            tokens[::2], min(_DIRECTIONS, *tokens[::2].shape), 1
        )
    directions = directions * (lengths + 1e-3 * lengths[0] + 1e-6) ** (-2 * _WHITENING)
    return torch.block_diag(
        directions / _typical_length(tokens[::2] @ directions),
        torch.eye(hidden_width) * _HIDDEN_LENGTH / _typical_length(hidden),
        torch.eye(opinion_width) * _OPINION_SCALE,
    )


def _typical_length(rows: Tensor) -> Tensor:
    return rows.square().sum(1).mean().sqrt().clamp(min=1e-3)


def _origins(names: Sequence[str], base_names: Sequence[str]) -> Tensor:
    """(C, K): 1 where a class is the base model's by its name, or a kind of it."""
    base = ClassSet(tuple(name for name in base_names if name != OTHER))
    found = [base.names[base.index_of(name)] for name in names]
    return torch.tensor([[float(own == name != OTHER) for name in base_names] for own in found])
