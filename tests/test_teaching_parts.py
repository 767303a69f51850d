"""The learner, the estimate and the taught network, on made-up descriptions."""

import numpy as np
import pytest
import torch

from eagle_d2.networks.taught_net import describe, neighbours
from eagle_d2.runtime.teaching.estimate import estimate
from eagle_d2.runtime.teaching.examples import Examples, in_few_tiles
from eagle_d2.runtime.teaching.features import Spots
from eagle_d2.runtime.teaching.learner import Learner, Space

BASE = ("car", "other")


def examples_of(labels, pictures=None):
    count = len(labels)
    pictures = np.arange(count) % 10 if pictures is None else np.array(pictures)
    spots = Spots(np.array(["a"] * count), np.zeros((count, 2), int))
    weights, by_strokes = np.ones(count, np.float32), np.zeros(count, bool)
    return Examples(spots, np.array(labels), weights, pictures, np.arange(count), by_strokes)


def descriptions(labels, apart, car=None):
    """24 of the backbone and 4 hidden, in which two classes lie `apart`; and the base's opinion."""
    labels = torch.as_tensor(labels)
    cells = torch.randn(len(labels), 28)
    cells[:, 0] += apart * labels
    car = torch.full((len(labels),), 0.5) if car is None else car
    return torch.cat([cells, torch.stack([car, 1 - car, 1 - car, car], 1).log()], 1)


def answers(head, described):
    return (described @ head.weight.T + head.bias).argmax(1)


def test_a_rare_class_stays_rare_though_it_has_half_of_the_clicks():
    clicked, footage = [0, 1] * 40, torch.arange(2000) % 20 == 0
    survey = descriptions(footage, 4)
    learner = Learner(
        ("lawn", "dog"), BASE, Space(survey, (4, 4)), examples_of(clicked), descriptions(clicked, 4)
    )
    found = answers(learner.learn(), survey)
    assert learner.shares[1] == pytest.approx(0.05, abs=0.025)
    assert found[~footage].float().mean() < 0.015 and found[footage].float().mean() > 0.6


@pytest.mark.parametrize(("name", "is_known"), [("Static Car", True), ("boat", False)])
def test_a_class_starts_from_the_base_models_of_its_name(name, is_known):
    """The labels themselves show nothing, as the base model is undecided at both."""
    truth = torch.arange(400) % 2
    survey = descriptions(truth, 0, torch.where(truth == 0, 0.99, 0.01))
    learner = Learner(
        (name, "other"), BASE, Space(survey, (4, 4)), examples_of([0, 1]), descriptions([0, 1], 0)
    )
    assert ((answers(learner.learn(), survey) == truth).float().mean() > 0.9) == is_known


@pytest.mark.parametrize("count", [1, 3])
def test_a_new_class_with_few_clicks_is_found_where_they_are(count):
    """Though the base model is sure that all of the footage is something else."""
    clicked, sure = [0] * 20 + [1] * count, torch.tensor(0.99)
    described = descriptions(clicked, 2, sure.expand(len(clicked)))
    survey = descriptions(torch.arange(1000) % 100 == 0, 2, sure.expand(1000))
    learner = Learner(("car", "boat"), BASE, Space(survey, (4, 4)), examples_of(clicked), described)
    assert answers(learner.learn(), described).tolist() == clicked


def test_what_is_held_out_is_not_learned_from():
    labels = [0, 1] * 15
    described = descriptions(labels, 0)  # noise, which so few examples could learn by heart
    examples = examples_of(labels, np.arange(30) // 3)
    learner = Learner(("a", "b"), BASE, Space(described, (4, 4)), examples, described)
    assert (learner.held_out().argmax(1).numpy() == labels).mean() < 0.7
    assert (answers(learner.learn(), described).numpy() == labels).mean() > 0.9


def test_neighbouring_pictures_are_held_out_together():
    folds = examples_of([0] * 20, np.arange(20) // 2).folds()
    assert folds.tolist() == np.repeat(range(5), 4).tolist()


def test_thinning_keeps_the_tile_of_a_rare_class():
    tiles = np.arange(100)
    kept = in_few_tiles(tiles, (tiles == 57).astype(int), 4)
    assert kept[57] and kept.sum() == 4


def test_the_estimate_weighs_clicks_by_the_area_of_their_class():
    labels = np.repeat([0, 1], 500)
    given = np.where(np.arange(1000) % 10 == 0, 1 - labels, labels)  # a tenth of each is wrong
    result = estimate(
        ("roof", "other"), examples_of(labels), np.eye(2)[given], np.array([0.1, 0.9])
    )
    assert result.mean_iou == pytest.approx(100 * 9 / 19, abs=2)
    assert result.low < 100 * 9 / 19 < result.high < 65
    assert "needs more labels: it is taken for other" in result.table()


def test_a_class_that_could_not_be_held_out_may_score_anything():
    labels = np.array([0] * 20 + [1])
    probabilities = np.eye(2)[labels]
    probabilities[-1] = np.nan
    result = estimate(("a", "b"), examples_of(labels), probabilities, np.array([0.5, 0.5]))
    assert result.low < 50 and result.high == 100
    assert "another picture or area" in result.classes[1].advice


def test_a_class_ends_at_the_images_edge_and_not_at_a_cells():
    images = torch.zeros(1, 3, 16, 16)
    images[..., 9:] = 200  # one pixel into the third cell
    cells = torch.tensor([0.0, 0, 1, 1]).expand(1, 1, 4, 4)
    outputs = {"encoded": cells, "features": cells, "logits": torch.zeros(1, 2, 16, 16)}
    near = neighbours(cells)[0, 0].repeat_interleave(4, 1).repeat_interleave(4, 2)
    spread = (describe(images, outputs).shares[0] * near).sum(0)
    assert spread[:, :9].max() < 0.05 and spread[:, 9:].min() > 0.95
