"""Masks that are carried from key frames, where the true ones are known."""

import itertools
import re
import weakref

import cv2
import numpy as np
import pytest
import torch

from benchmarks.steadiness import flicker
from eagle_d2 import Predictor
from eagle_d2.errors import InputError
from eagle_d2.media.video import VideoFrame
from eagle_d2.runtime.video.motion import chained, places, reversed_flow, with_motion
from eagle_d2.runtime.video.steady import Steadier

from .helpers import COLOURS, IMAGE, LABELS, REPOSITORY, blocks, write_video

HEIGHT, WIDTH = 192, 256
TURNS = [(2, 1.02), (-6, 0.9)]  # degrees and zoom


@pytest.fixture
def predictor(colour_model):
    return Predictor(colour_model, scale=1)


def drive(count, seed=0, pan=1, speed=(0, 0)):
    """Images and labels of a pan over classes 0 and 1, while a small thing of class 2 crosses."""
    size = (HEIGHT, WIDTH + 64)
    ground = blocks(seed, 2, HEIGHT // 2, size[1] // 2).repeat(2, 0).repeat(2, 1)
    grain = cv2.resize(np.random.default_rng(seed).uniform(0, 50, (48, 80)), size[::-1])
    images, masks = [], []
    for number in range(count):
        labels, (top, left) = ground.copy(), 70 + number * np.array(speed)
        labels[top : top + 8, left : left + 12] = 2
        view = np.s_[:, pan * number : pan * number + WIDTH]
        images.append((0.8 * COLOURS[labels] + grain[..., None])[view].astype(np.uint8))
        masks.append(labels[view])
    return images, np.array(masks)


@pytest.mark.parametrize("speed", [(0, 0), (0, 3), (2, -1), (-1, 4)])
def test_a_mover_is_kept_and_leaves_no_trail(predictor, network_passes, speed):
    images, truth = drive(31, speed=speed)
    masks = np.array([*predictor.stream(images)])
    assert len(network_passes) <= 3 and (masks == truth).mean((1, 2)).min() > 0.98
    found, true = masks == 2, truth == 2
    assert ((found & true).sum((1, 2)) / (found | true).sum((1, 2))).min() > 0.6


def test_a_networks_noise_is_steadied(predictor):
    def noisy(tiles, engine=predictor.engine):
        probabilities = engine(tiles)
        return (probabilities + 1.3 * torch.rand(probabilities.shape)).mul(4).softmax(1)

    images, truth = drive(20)
    predictor.engine = noisy
    single, steady = [*map(predictor, images)], [*predictor.stream(images)]
    assert flicker(images, steady) < flicker(images, single) / 3
    assert (steady == truth).mean() > (single == truth).mean()


def test_nothing_is_carried_over_a_cut(predictor):
    shots = [drive(7, seed)[0] for seed in (0, 1)]
    apart = [mask for shot in shots for mask in predictor.stream(shot)]
    assert np.array_equal([*predictor.stream(shots[0] + shots[1])], apart)


def test_a_live_camera_may_reuse_its_array_and_waits_no_longer_than_it_asks(predictor):
    images, truth = drive(12)

    def camera(taken, array):
        for image in images:
            taken.append(np.copyto(array, image))
            yield array

    for delay, most_behind in ((0, 0), (0.1, 3)):
        taken = []
        for number, ids in enumerate(predictor.stream(camera(taken, images[0].copy()), 30, delay)):
            assert len(taken) - 1 - number <= most_behind and (ids == truth[number]).mean() > 0.98
        assert number == 11
    with pytest.raises(InputError, match="rate must be above 0"):
        predictor.stream(images, rate=0)


def test_the_example_of_the_manual_runs(tmp_path, monkeypatch, colour_model):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "flight.mp4", [IMAGE] * 3)
    page, names = (REPOSITORY / "docs/video.md").read_text(encoding="utf-8"), {}
    (script,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(script.replace("street_to_uavid/fast", str(colour_model)), names)
    assert names["road_shares"] == pytest.approx([(LABELS == 0).mean()] * 3, abs=0.02)


def test_frames_may_change_their_size_or_be_tiny(predictor):
    image = drive(1)[0][0]
    frames = [image, image, image[:3, :5], image[:3, :5], image[:100], image[:100]]
    for frame, ids in zip(frames, predictor.stream(frames), strict=True):
        assert (ids == predictor(frame)).mean() > 0.99


def test_an_endless_stream_holds_few_frames(predictor):
    image, made = drive(1)[0][0][:48, :64], []

    def endless():
        for number in itertools.count():
            made.append(weakref.ref(own := image.copy()))
            yield VideoFrame(own, number / 1000, number)

    for _ in itertools.islice(Steadier(predictor).masked(with_motion(endless())), 200):
        assert sum(reference() is not None for reference in made) < 35


def test_flows_chain_and_reverse_as_their_maps_do():
    grid = places((40, 40))
    maps = [np.vstack([cv2.getRotationMatrix2D((20, 20), *how), [0, 0, 1]]) for how in TURNS]

    def flow_of(matrix):
        return (grid @ matrix[:2, :2].T + matrix[:2, 2] - grid).astype(np.float32)

    inner = np.s_[8:-8, 8:-8]
    *_, total = chained(map(flow_of, maps))
    assert np.abs(total - flow_of(maps[0] @ maps[1]))[inner].max() < 0.01
    assert (
        np.abs(reversed_flow(flow_of(maps[0])) - flow_of(np.linalg.inv(maps[0])))[inner].max()
        < 0.05
    )
