"""A drone's flight over the town, while its cars drive and its people walk."""

import copy
from collections.abc import Iterator

import numpy as np

from .camera import Camera
from .renderer import Rendering, render
from .scene import Town

_SPEED, _ALTITUDE = 4.0, 40.0  # metres a second, and metres


def fly(
    seed: int, count: int, rate: float = 30, height: int = 540, width: int = 960
) -> Iterator[Rendering]:
    """That many frames, at `rate` a second, northwards along a street of town number `seed`."""
    town = Town(seed)
    for seconds in np.arange(count) / rate:
        position = (6 * np.sin(seconds / 3), _SPEED * seconds - 70, _ALTITUDE)
        yaw, pitch = 10 * np.sin(seconds / 2), 55 + 2 * np.sin(seconds)
        yield render(_later(town, seconds), Camera(position, yaw, pitch, 70, height, width))


def _later(town: Town, seconds: float) -> Town:
    later = copy.copy(town)
    later.solids = [
        solid._replace(centre=solid.centre + seconds * np.array(solid.velocity))
        for solid in town.solids
    ]
    return later
