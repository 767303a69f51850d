"""The colours in which classes are shown."""

import colorsys

import numpy as np

from .classes import IGNORE, OTHER, ClassSet
from .datasets.uavid import COLOURS

_NAMED_COLOURS = COLOURS | {
    "car": COLOURS["static car"],
    "terrain": COLOURS["low vegetation"],
    "person": (255, 200, 0),  # UAVid's own is lost beside its greens
    OTHER: COLOURS["clutter"],
}


def class_palette(classes: ClassSet) -> np.ndarray:
    """(256, 3) RGB by class index. Ignored pixels are white."""
    palette = np.full((IGNORE + 1, 3), 255, np.uint8)
    for index, name in enumerate(classes.names):
        spread_hue = np.multiply(colorsys.hsv_to_rgb(index * 0.618 % 1, 0.65, 0.95), 255)
        palette[index] = _NAMED_COLOURS.get(name, spread_hue)
    return palette


def uavid_palette(classes: ClassSet) -> np.ndarray:
    """UAVid's own colours. A `car` is its static car, and a class that it lacks its clutter."""
    palette = np.zeros((IGNORE + 1, 3), np.uint8)
    for category, colour in COLOURS.items():
        index = classes.index_of(category)
        if index != IGNORE and classes.names[index] != OTHER:
            palette[index] = colour
    return palette
