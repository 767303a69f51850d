"""Following objects through video, under a camera that moves."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eagle_d2.media import Box
from eagle_d2.media.video import VideoFrame
from eagle_d2.runtime.objects.camera import camera_motion
from eagle_d2.runtime.objects.found import Found, TrackedFrame
from eagle_d2.runtime.objects.tracking import Tracker
from eagle_d2.runtime.video.motion import with_motion

GREY, STILL = np.full((400, 400, 3), 128, np.uint8), np.eye(3)


def car(x, y=100, name="car"):
    return Found(name, Box.of((10, 20)).moved(round(y), round(x)), 200, 0.9)


def tracks(scenes, rate=10, motions=None, images=None):
    """The numbers in each frame."""
    tracker, frames = Tracker(), []
    for number, objects in enumerate(scenes):
        image, motion = images[number] if images else GREY, motions[number] if motions else STILL
        frames += tracker.add(TrackedFrame(number, number / rate, objects), image, motion)
    frames += tracker.finish()
    assert [frame.number for frame in frames] == list(range(len(scenes)))
    return [[one.track for one in frame.objects] for frame in frames]


@pytest.mark.parametrize("zoom", [1, 3])
def test_the_cameras_motion_is_that_of_the_ground_and_not_of_a_lorry(zoom):
    ground = cv2.resize(
        np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8), (480, 320)
    )
    true = np.array([[1.01, 0.02, -9], [-0.02, 1.01, 6], [0, 3e-5, 1]])
    moved = cv2.warpPerspective(ground, true, (480, 320), borderMode=cv2.BORDER_REFLECT)
    moved[100:200, 115:315] = ground[100:200, 100:300]
    images = [cv2.resize(one, None, fx=zoom, fy=zoom) for one in (ground, moved)] + [GREY] * 2
    frames = with_motion(VideoFrame(image, 0) for image in images)
    first, found, cut, blank = (camera_motion(one.flow, one.frame.image) for one in frames)
    points = np.array([[[20.0, 20], [200, 150], [460, 300]]])
    error = cv2.perspectiveTransform(zoom * points, found) / zoom
    assert np.abs(error - cv2.perspectiveTransform(points, true)).max() < 1
    assert first is cut is None and np.allclose(blank, STILL, atol=1e-6)


def test_parked_cars_keep_their_numbers_while_the_camera_jerks_by_their_spacing():
    shifts = [0, 25, 50, 25, 50, 75, 50, 75]
    scenes = [[car(shift + 25 * place) for place in range(4)] for shift in shifts]
    motions = [np.array([[1, 0, step], [0, 1, 0], [0, 0, 1]]) for step in np.diff([0, *shifts])]
    assert tracks(scenes, motions=motions) == [[1, 2, 3, 4]] * 8
    assert tracks(scenes) != [[1, 2, 3, 4]] * 8


@pytest.mark.parametrize("rate", [5, 30])
def test_cars_that_pass_each_other_under_a_tree_keep_their_numbers(rate):
    times = np.arange(4 * rate) / rate
    scenes = [[] if 1.5 < t < 2.5 else [car(40 * t), car(160 - 40 * t, 108)] for t in times]
    assert tracks(scenes, rate) == [[1, 2] if objects else [] for objects in scenes]


def test_another_colour_or_class_in_the_same_place_is_another_thing():
    scenes = [[car(50)]] * 6 + [[]] * 6 + [[car(50)]] * 6
    assert tracks(scenes)[-1] == [1]
    assert tracks(scenes, images=[GREY] * 12 + [GREY // 4] * 6)[-1] == [2]
    assert tracks(scenes[:6] + [[car(50, name="person")]] * 6)[-1] == [2]


def test_a_flicker_is_dropped_and_a_cut_starts_new_numbers():
    scenes = [[car(50), *[car(200)] * (number == 3)] for number in range(12)]
    assert tracks(scenes, motions=[None, *[STILL] * 5] * 2) == [[1]] * 6 + [[2]] * 6


def test_a_video_of_a_moment_has_its_objects_too():
    assert tracks([[car(50)]]) == [[1]] and tracks([[car(50)]] * 2, 30) == [[1], [1]]
    assert tracks([]) == []


@given(st.lists(st.lists(st.tuples(*[st.integers(0, 60)] * 2), max_size=4), max_size=25))
def test_numbers_have_no_gaps_and_none_is_twice_in_a_frame(places):
    found = tracks([[car(*place) for place in frame] for frame in places])
    numbers = {number for frame in found for number in frame}
    assert numbers == set(range(1, len(numbers) + 1))
    assert all(len(set(frame)) == len(frame) for frame in found)


def test_frames_are_held_back_only_briefly():
    tracker, given_back = Tracker(), 0
    for number in range(100):
        flicker = car(37 * number % 380, 53 * number % 300 + 30)
        frame = TrackedFrame(number, number / 10, [car(5, 5), flicker])
        given_back += len(tracker.add(frame, GREY, STILL))
        assert given_back >= number - 10
