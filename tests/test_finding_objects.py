"""Finding objects in class indices, and telling apart those that touch."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from eagle_d2.errors import InputError
from eagle_d2.media import Box
from eagle_d2.runtime.objects import finding
from eagle_d2.runtime.objects.choice import counted_classes
from eagle_d2.runtime.objects.finding import objects_in, read_objects
from eagle_d2.runtime.objects.parts import PartFinder
from eagle_d2.runtime.objects.splitting import split_at_necks, split_group

SEEDS, CELLS = st.integers(0, 999), st.tuples(st.integers(1, 30), st.integers(1, 30))


def boxes(mask, name="car", confidence=255, zoom=1):
    levels = np.broadcast_to(confidence, mask.shape).astype(np.uint8)
    return sorted(one.box for one in objects_in(mask.astype(np.uint8), levels, {1: name}, zoom))


def painted(size, *shapes):
    mask = np.zeros(size, bool)
    for box in shapes:
        mask[Box(*box).slices] = True
    return mask


@given(SEEDS, CELLS, st.floats(0.1, 0.7), st.sampled_from([0, 0.3, 0.8]))
def test_parts_are_those_of_the_whole_picture_however_it_is_cut(seed, cell, density, left_out):
    random, whole = np.random.default_rng(seed), Box.of((23, 27))
    cells = [box for box in whole.cells(cell) if random.random() >= left_out]
    mask = (random.random(whole.size) < density) & painted(whole.size, *cells)
    confidence = random.integers(1, 256, whole.size, np.uint8)
    finder, parts = PartFinder(27), []
    for box, following in zip(cells, [*cells[1:], None], strict=False):
        finder.add(box, mask[box.slices], confidence[box.slices])
        if following is None or following.top != box.top:
            parts += finder.end_row(following is None)

    labels, count = ndimage.label(mask, np.ones((3, 3)))
    expected = [
        (Box.around(own), tuple(np.argwhere(own)[0]), own.sum(), levels.sum(), levels.max())
        for own in (labels == number for number in range(1, count + 1))
        for levels in [confidence[own]]
    ]
    assert sorted(parts) == sorted(expected)


def test_a_tall_map_is_listed_before_its_end_is_read():
    tile, rows_read = painted((32, 32), (26, 4, 32, 14), (0, 4, 10, 14)).astype(np.uint8), []

    def read(box):
        rows_read.append(box.bottom)
        ids = tile[np.arange(box.top, box.bottom) % 32, box.left : box.right]
        return ids, np.full_like(ids, 255)

    size = (32 * 40, 32)
    found = []
    for one in read_objects(read, size, [Box.of(size)], {1: "car"}, cell=(64, 16)):
        assert max(rows_read) <= one.box.bottom + 64
        found.append(one.area)
    assert found == [100, *[160] * 39, 60]


@pytest.mark.parametrize("zoom", [1, 2, 5])
@pytest.mark.parametrize("angle", [0, 30, 90])
@pytest.mark.parametrize("top", [255, 150])
def test_a_row_of_cars_is_split_where_the_model_is_less_sure_but_a_bus_is_not(zoom, angle, top):
    cars = [(20, 14 + 11 * place, 44, 24 + 11 * place) for place in range(5)]
    scene = painted((84, 84), *cars, (54, 16, 66, 68)).astype(np.float32)
    turn = cv2.getRotationMatrix2D((42, 42), angle, 1) * zoom
    blurred = cv2.GaussianBlur(cv2.warpAffine(scene, turn, (84 * zoom,) * 2), None, 1.2 * zoom)
    mask = blurred > 0.5
    assert ndimage.label(mask)[1] == 2
    found = boxes(mask, confidence=(top * np.maximum(blurred, 0.6 * ~mask)).round())
    true = [turn @ ((left + right) / 2, 32, 1) for _, left, _, right in cars] + [turn @ (42, 60, 1)]
    centres = np.reshape(found, (-1, 2, 2)).mean(1)[:, ::-1]
    assert len(found) == 6
    assert np.linalg.norm(centres[:, None] - true, axis=2).min(0).max() < 2 * zoom


@given(SEEDS)
def test_splitting_gives_each_pixel_of_a_part_to_one_thing(seed):
    random = np.random.default_rng(seed)
    hills = ndimage.gaussian_filter(random.normal(size=(40, 50)), 2)
    labels = ndimage.label(hills > -0.03)[0]
    own = labels == np.bincount(labels[labels > 0]).argmax()
    part = np.pad(own * (200 + 300 * hills).clip(1, 255), 1).astype(np.uint8)
    for numbers in (split_at_necks(part), split_group(part, 100)):
        assert np.array_equal(numbers > 0, part > 0)
        assert np.unique(numbers).tolist() == list(range(numbers.max() + 1))


def test_a_group_is_cut_into_people_but_a_near_person_is_not():
    lone = [(5, 20 * place, 29, 20 * place + 8) for place in range(1, 5)]
    group = [(40, 10, 64, 18), (54, 18, 78, 26), (40, 26, 64, 34)]
    near = (35, 60, 85, 76)
    found = boxes(painted((90, 100), *lone, *group, near), "Person")
    assert len(found) == 8 and {*lone, near} < set(found)
    for box in map(Box._make, group):
        assert any(np.abs(np.subtract(box, one)).max() <= 3 for one in found)


def test_specks_are_unsure_or_far_smaller_than_the_rest():
    cars = [(2, 2, 22, 12), (2, 20, 22, 30), (2, 40, 14, 46)]
    unsure, crumb = (30, 2, 50, 12), (30, 20, 34, 24)
    mask = painted((60, 60), *cars, unsure, crumb)
    confidence = np.where(painted((60, 60), unsure), 240, 255)
    assert boxes(mask, confidence=confidence, zoom=2) == cars
    assert unsure in boxes(mask, confidence=confidence, zoom=1)  # too small to be sure of
    assert unsure in boxes(mask, confidence=150, zoom=2)  # a model that is nowhere surer
    assert boxes(painted((60, 60), (5, 5, 7, 7))) == []


def test_a_part_too_large_to_hold_is_listed_whole(monkeypatch):
    mask = painted((30, 50), (0, 0, 20, 20), (9, 20, 11, 30), (0, 30, 20, 50))
    assert len(boxes(mask)) == 2
    monkeypatch.setattr(finding, "_LARGEST_SPLIT", 999)
    (one,) = objects_in(mask.astype(np.uint8), np.full(mask.shape, 204, np.uint8), {1: "roof"})
    assert one[:4] == ("roof", (0, 0, 20, 50), 820, 0.8)


def test_by_default_all_is_listed_but_what_covers_the_ground():
    classes = ("Dirt Road", "car", "trees", "solar panel", "other")
    assert counted_classes(classes, None) == {1: "car", 3: "solar panel"}
    assert counted_classes(classes, ["TREES", "car", "car"]) == {1: "car", 2: "trees"}
    with pytest.raises(InputError, match=r"no class 'cars'.*Dirt Road, car"):
        counted_classes(classes, ["cars"])
    with pytest.raises(InputError, match="--objects"):
        counted_classes(("road", "other"), None)


@pytest.mark.parametrize(
    ("peaks", "kept"), [((255, 254, 225), 2), ((235, 230, 225), 3), ((170,), 0)]
)
def test_a_thing_is_judged_beside_the_others_of_its_class(peaks, kept):
    ids, confidence = np.zeros((100, 200), np.uint8), np.full((100, 200), 255, np.uint8)
    for place, peak in enumerate(peaks):
        at = np.s_[10:30, 50 * place : 50 * place + 30]
        ids[at], confidence[at] = 1, peak
    assert len(objects_in(ids, confidence, {1: "car"})) == kept
