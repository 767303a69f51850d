"""Made-up clips whose every frame has a true mask."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from eagle_d2.classes import IGNORE, ClassSet
from eagle_d2.data import town
from eagle_d2.media.video import Video

Labelled = tuple[np.ndarray, np.ndarray]  # (H, W, 3) RGB, and (H, W) class indices

RATE = 30
_CLASSES = ClassSet()
_SPEEDS = {"car": 2.5, "person": 0.7}  # of those that move, in their own lengths a second
_MOST_MOVERS = 6  # of each class


def town_flight(seed: int, count: int) -> Iterator[Labelled]:
    table = np.array([_CLASSES.index_of(name) for name in town.CATEGORIES], np.uint8)
    return ((frame.image, table[frame.labels]) for frame in town.fly(seed, count, RATE))


def camera_move(still: Labelled, seed: int, count: int) -> Iterator[Labelled]:
    """A pan with a turn, a zoom, shake and noise. Copies of its cars and people cross the scene."""
    random = np.random.default_rng(seed)
    height, width = still[1].shape
    movers = [mover for name in _SPEEDS for mover in _movers(still, name, random)]
    heading = random.uniform(0, 2 * np.pi)
    pan = 0.08 * np.array([width * np.cos(heading), height * np.sin(heading)])  # a second
    turn, zoom = random.uniform(-3, 3), random.uniform(-0.04, 0.04)
    for seconds in (np.arange(count) - count / 2) / RATE:
        image, labels = (plane.copy() for plane in still)
        for pixels, index, offset, velocity in movers:
            there = pixels + np.round(offset + seconds * velocity).astype(int)
            inside = ((there >= 0) & (there < (height, width))).all(1)
            image[*there[inside].T] = still[0][*pixels[inside].T]
            labels[*there[inside].T] = index
        view = cv2.getRotationMatrix2D(
            (width / 2, height / 2), turn * seconds, 1.2 + zoom * seconds
        )
        view[:, 2] += pan * seconds + random.normal(0, 0.4, 2)
        image = cv2.warpAffine(image, view, (width, height), flags=cv2.INTER_CUBIC)
        labels = cv2.warpAffine(
            labels, view, (width, height), flags=cv2.INTER_NEAREST, borderValue=(IGNORE,)
        )
        yield (image + random.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8), labels


def _movers(
    still: Labelled, name: str, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, int, np.ndarray, np.ndarray]]:
    """Each one's pixels (N, 2), class, offset (2,) to a spot of road, and velocity (2,)."""
    index, labels = _CLASSES.index_of(name), still[1]
    count, parts = cv2.connectedComponents((labels == index).astype(np.uint8))
    road = np.argwhere(labels == _CLASSES.index_of("road"))
    for part in random.permutation(range(1, count))[: _MOST_MOVERS if len(road) else 0]:
        pixels = np.argwhere(parts == part)
        heading = random.uniform(0, 2 * np.pi)
        speed = _SPEEDS[name] * min(int(np.ptp(pixels, axis=0).max()) + 1, 50)
        offset = random.choice(road) - pixels.mean(0)
        yield pixels, index, offset, speed * np.array([np.sin(heading), np.cos(heading)])


def write_full_hd(source: Path, path: Path, count: int) -> None:
    """A short video, enlarged to 1080p and played forth and back at `RATE`, coded as a camera's."""
    frames = [
        av.VideoFrame.from_ndarray(frame.image, "rgb24").reformat(1920, 1080, "yuv420p")
        for frame in Video(source)
    ]
    played = itertools.cycle([*frames, *frames[-2:0:-1]])
    with av.open(path, "w") as file:
        stream = file.add_stream("h264", RATE, {"preset": "veryfast", "crf": "20"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = 1920, 1080
        for number, frame in enumerate(itertools.islice(played, count)):
            frame.pts, frame.time_base = number, Fraction(1, RATE)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
