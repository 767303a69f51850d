"""The teacher's corrections, and the choice of the frames that it labels."""

from collections import Counter

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from eagle_d2.data import CropStream
from eagle_d2.networks.advised.opinion import reweighed
from eagle_d2.networks.advised.outlining import prompt_points, snapped, without_specks
from eagle_d2.networks.advised.sam import Outlines, Sam
from eagle_d2.spacing import evenly_spaced

from .helpers import configure

ROAD, ROOF, CAR = range(3)


def scene(*boxes):
    """Road, with boxes (rows, columns, class, probability) on it."""
    probabilities = torch.tensor([0.9, 0.07, 0.03])[:, None, None].repeat(1, 32, 48)
    for rows, columns, index, sure in boxes:
        cell = torch.tensor([1 - sure, 0, 0]) + sure * F.one_hot(torch.tensor(index), 3)
        probabilities[:, slice(*rows), slice(*columns)] = cell[:, None, None]
    return probabilities


def outlines(*boxes, quality=0.9, edge=8.0):
    logits = torch.full((len(boxes), 32, 48), -edge)
    for mask, (rows, columns) in zip(logits, boxes, strict=True):
        mask[slice(*rows), slice(*columns)] = edge
    return Outlines(logits, torch.full((len(boxes),), quality))


def same_masks(first, second):
    return torch.equal(first.argmax(0), second.argmax(0))


def test_an_opinion_is_bayes_rule_among_its_classes_alone():
    probabilities, logits = torch.rand(2, 4, 3, 3).softmax(1), torch.randn(2, 2, 3, 3)
    result = reweighed(probabilities, [0, 3], logits)
    assert_close(result[:, 1:3], probabilities[:, 1:3])
    assert_close(result.sum(1), torch.ones(2, 3, 3))
    odds = probabilities[:, 0] / probabilities[:, 3] * (logits[:, 0] - logits[:, 1]).exp()
    assert_close(result[:, 0] / result[:, 3], odds, rtol=2e-3, atol=0)


def test_only_unsure_objects_are_specks():
    car, speck = ((2, 6), (2, 10), CAR, 0.9), ((20, 22), (20, 22), CAR, 0.6)
    roof = ((10, 14), (30, 40), ROOF, 0.6)
    assert same_masks(without_specks(scene(car, speck, roof), {CAR: 0.75}), scene(car, roof))


def test_each_object_gets_a_point_at_its_middle():
    points = prompt_points(scene(((4, 9), (30, 35), CAR, 0.9), ((20, 25), (3, 8), CAR, 0.8)), [CAR])
    assert_close(points[:2], torch.tensor([[32.5 / 48, 6.5 / 32], [5.5 / 48, 22.5 / 32]]))
    assert len(points) == 2 + 36 and len(prompt_points(scene(), [CAR])) == 4


def test_a_roof_fills_its_outline_but_keeps_a_car_on_it():
    car, whole = ((6, 8), (6, 10), CAR, 0.9), ((4, 20), (4, 24))
    holed = scene((*whole, ROOF, 0.9), ((12, 16), (12, 20), ROAD, 0.9), car)
    assert same_masks(snapped(holed, outlines(whole), [CAR]), scene((*whole, ROOF, 0.9), car))
    mixed = ((0, 32), (0, 30))
    for unsound in (outlines(whole, quality=0.3), outlines(whole, edge=0.5), outlines(mixed)):
        assert same_masks(snapped(holed, unsound, [CAR]), holed)


def test_merged_cars_are_parted_but_a_window_takes_nothing_from_a_bus():
    merged, cars = scene(((4, 14), (4, 14), CAR, 0.9)), [((5, 8), (5, 13)), ((10, 13), (5, 13))]
    parted = scene(*((*car, CAR, 0.9) for car in cars))
    assert same_masks(snapped(merged, outlines(*cars), [CAR]), parted)
    assert same_masks(snapped(merged, outlines(((6, 8), (6, 9))), [CAR]), merged)


def test_sam_outlines_a_box():
    image = torch.full((3, 336, 336), 90.0)
    image[0, 40:120, 180:300] = 230
    logits, quality = Sam().outlines(image, torch.tensor([[0.7, 0.25]]), (336, 336))
    assert ((logits[quality.argmax()] > 0) != (image[0] == 230)).sum() < 0.1 * 80 * 120


@given(st.lists(st.tuples(st.integers(1, 40), st.floats(0.05, 1)), min_size=1, max_size=4))
def test_thinning_gives_each_set_the_share_of_its_weight(sets):
    items = [(number, at) for number, (size, _) in enumerate(sets) for at in range(size)]
    weights = [sets[number][1] for number, _ in items]
    count = max(int(sum(weights)), 1)
    taken = evenly_spaced(items, count, weights)
    assert len(set(taken)) == count and taken == sorted(taken)
    shares = Counter(number for number, _ in taken)
    for number, (size, weight) in enumerate(sets):
        assert abs(shares[number] - count * size * weight / sum(weights)) <= 1


def test_the_weights_choose_a_teachers_frames_and_then_count_no_more(config_file):
    sets = {
        "DATASETS.TARGET": ("air", "street"),
        "DATASETS.TARGET_OPTIONS": [{"NAME": "street", "WEIGHT": 0.3}],
    }
    stream = CropStream.target(configure(config_file, sets))
    stream.thin_to(len(stream.frames) // 2 + 1)
    from_streets = np.mean(["street" in frame.image for frame in stream.frames])
    assert 0 < from_streets < 0.4
    drawn = sorted(stream.draw(position).frame for position in range(len(stream.frames)))
    assert drawn == list(range(len(stream.frames)))
