"""The constraint between regions, against its definition over all pairs."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from benchmarks.dense_metric import dense_distance, dense_kernel
from eagle_d2.adaptation import Step
from eagle_d2.adaptation.parts.regions import Bank
from eagle_d2.adaptation.parts.relation import LinearProbe, Relation
from eagle_d2.engine import Trainer
from eagle_d2.errors import InputError
from eagle_d2.geodesic import Cosine

from .helpers import COLOURS, DETAIL_NET, METHOD_NEEDS, blocks, configure, save

KEY = "ADAPTATION.REGIONS."


def prepared(config_file, others=None, **options):
    overrides = (
        METHOD_NEEDS["RegionCrossView"]
        | {KEY + name: value for name, value in options.items()}
        | (others or {})
    )
    trainer = Trainer(
        configure(config_file, {"ADAPTATION.METHODS": ("RegionCrossView",)} | overrides)
    )
    method = trainer.methods["RegionCrossView"]
    method.prepare(trainer.model.eval(), trainer.source, trainer.target)
    return method, Step(trainer.model, None, next(trainer.target.batches(4)), 1)


def bank_of(labels, apart):
    """Two classes, whose features lie `apart` times their noise. Each region has its own crop."""
    truth = F.one_hot(labels).float()
    features = F.pad(apart * truth, (0, 6)) + torch.randn(len(labels), 8)
    return Bank(features, truth, torch.arange(len(labels)), truth.mean(0))


def test_the_losses_follow_their_definitions(config_file):
    method, step = prepared(config_file, SMOOTHING_STEPS=0, WEIGHT=2.0)
    relation, prompts = method.judge, step.model.prompts
    bank, flow = relation.bank, relation.metric
    kernel = dense_kernel(flow.source_basis.double(), flow.target_basis.double())
    regions = method.encoder(step.target.images)
    d_x = dense_distance(kernel, regions.flatten(0, 2).double(), bank.features.double())
    weights = (-d_x / relation.temperature).exp() @ bank.labels.double()
    weights *= (bank.class_shares / bank.labels.mean(0)).sqrt()
    votes = (weights / weights.sum(1, keepdim=True)).view(4, 8, 8, 3).permute(0, 3, 1, 2)
    y = step.target_probabilities.double()
    votes = (
        F.interpolate(votes, y.shape[2:], mode="bilinear") * step.target.valid[:, None, 2::4, 2::4]
    )

    wanted = method.prompt_votes(step.model).double()
    by_class = sum(
        -votes[:, c].sum()
        / votes.sum()
        * wanted[c]
        @ (votes[:, [c]] * y).sum((0, 2, 3)).div(votes[:, c].sum()).log()
        for c in range(3)
    )
    losses = method.losses(step)
    assert_close(
        losses["loss_regions"].double(), -2 * (votes * y.log()).sum(1).mean(), rtol=2e-3, atol=0
    )
    assert_close(losses["loss_region_prompts"].double(), by_class / 2, rtol=2e-3, atol=0)
    # A class's drone prompt is nearest to its own street prompt, and the term has a gradient.
    assert prompts.view_template and wanted.argmax(1).tolist() == [0, 1, 2]
    assert torch.autograd.grad(losses["loss_region_prompts"], step.target_probabilities)[0].any()


def test_the_votes_give_the_divergence_over_all_pairs_with_the_bank():
    """KL between the softmax of -D_x / τ and the likeness of the classes, up to a constant."""
    bank = bank_of(torch.arange(40) % 2, 2)
    relation, regions = Relation.fitted(Cosine(), bank), torch.randn(5, 8)
    cosines = F.cosine_similarity(regions[:, None], bank.features, dim=2)
    in_x, gaps = (cosines / relation.temperature).softmax(1), []
    for y in torch.randn(2, 5, 2).softmax(2):
        in_y = F.normalize(y @ bank.labels.T, 1)
        divergence = F.kl_div(in_y.log(), in_x, reduction="none").sum(1)
        gaps.append(divergence + (relation(regions) * y.log()).sum(1))
    assert_close(*gaps, atol=1e-4, rtol=0)


def test_the_relation_is_only_as_sharp_as_other_crops_bear_out():
    labels = torch.arange(200) % 2
    telling, blind = (Relation.fitted(Cosine(), bank_of(labels, apart)) for apart in (6, 0))
    assert telling.confusion.diagonal().min() > 0.95
    assert (blind(torch.randn(50, 8)) - 0.5).abs().max() < 0.15


def test_the_probe_is_a_ridge_logistic_regression():
    bank = bank_of(torch.arange(60) % 2, 2)
    weights = torch.zeros(8, 2, requires_grad=True)
    for _ in range(2000):
        loss = F.cross_entropy(bank.features @ weights, bank.labels) + 0.1 * weights.square().sum()
        weights = weights - 0.2 * torch.autograd.grad(loss, weights)[0]
    assert_close(
        LinearProbe(bank)(bank.features), (bank.features @ weights).softmax(1), atol=2e-3, rtol=0
    )


def test_the_bank_is_balanced_and_the_same_under_any_seed(config_file, root):
    for index in range(5):
        labels = np.minimum(blocks(index, 12), 2).astype(np.uint8)  # mostly the third class
        save(root / f"street/labels/{index}.png", labels)
    first, second = (
        prepared(config_file, {"SEED": seed}, BANK_SIZE=5, CROPS=20)[0].judge.bank
        for seed in (1, 2)
    )
    assert first.labels.argmax(1).bincount().tolist() == [5, 5, 5] and first.class_shares[2] > 0.6
    assert_close(first.features, second.features)


@pytest.mark.parametrize("metric", ["geodesic", "cosine", "joint_pca", "probe"])
def test_every_metric_labels_regions_that_look_like_the_banks(config_file, metric):
    method, step = prepared(config_file, DETAIL_NET, METRIC=metric, CROPS=24, SUBSPACE_DIM=16)
    votes = method.votes(step.target, step.target.images)
    colours = torch.tensor(COLOURS[:3])[:, :, None, None]
    truth = (step.target.images[:, None].float() - colours).abs().sum(2).argmin(1)
    assert (votes.argmax(1) == truth)[step.target.valid].float().mean() > 0.8
    assert not votes.sum(1)[~step.target.valid].any()
    assert list(method.losses(step)) == ["loss_regions", "regions/agreement"]
    assert not method.state_dict()


def test_labels_too_thin_for_a_bank_are_refused(config_file, root):
    for index in range(5):
        save(
            root / f"street/labels/{index}.png", (np.indices((48, 64)).sum(0) % 3).astype(np.uint8)
        )
    with pytest.raises(InputError, match="needs dense labels"):
        prepared(config_file, DETAIL_NET)
