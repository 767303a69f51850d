"""The colours in which classes are shown."""

import colorsys
import re
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import ImageColor

from eagle_d2.errors import InputError

from .class_set import IGNORE, OTHER, ClassSet
from .names import name_key

Colour = tuple[int, int, int]

# In the order of the indices of `uavid_small`.
UAVID_COLOURS: dict[str, Colour] = {
    "clutter": (0, 0, 0),
    "building": (128, 0, 0),
    "road": (128, 64, 128),
    "tree": (0, 128, 0),
    "low vegetation": (128, 128, 0),
    "moving car": (64, 0, 128),
    "static car": (192, 0, 192),
    "human": (64, 64, 0),
}
_OWN_COLOURS = UAVID_COLOURS | {
    "car": UAVID_COLOURS["static car"],
    "terrain": UAVID_COLOURS["low vegetation"],
    "person": (255, 200, 0),  # UAVid's own is lost beside its greens
    OTHER: UAVID_COLOURS["clutter"],
}
_KINDS_OF_THING = {
    "road street highway motorway asphalt lane runway": _OWN_COLOURS["road"],
    "building house roof rooftop shed garage": _OWN_COLOURS["building"],
    "car vehicle truck bus van lorry": _OWN_COLOURS["car"],
    "tree forest wood canopy hedge bush shrub vegetation plant": _OWN_COLOURS["tree"],
    "person people pedestrian cyclist": _OWN_COLOURS["person"],
    "grass lawn meadow field crop pasture garden": (110, 200, 60),
    "water river lake pond sea ocean canal stream flood": (20, 90, 220),
    "pool": (0, 200, 240),
    "sky": (160, 205, 245),
    "soil dirt earth mud ground": (150, 100, 50),
    "sand beach": (230, 205, 140),
    "pavement sidewalk path paving concrete gravel rock stone parking": (150, 150, 150),
    "snow ice": (225, 235, 245),
    "solar panel": (30, 30, 110),
}
_WORD_COLOURS = {
    word: colour for words, colour in _KINDS_OF_THING.items() for word in words.split()
}
_LEAST_DISTANCE = 45  # in RGB, between two colours that can be told apart


def class_palette(names: Sequence[str], given: Mapping[str, str] | None = None) -> np.ndarray:
    """(256, 3) RGB by class index. Ignored pixels are white.

    A class has the colour that is `given` for it, as in CSS, or else one that fits its name.
    """
    keys = [name_key(name) for name in names]
    chosen = {key: _OWN_COLOURS[key] for key in keys if key in _OWN_COLOURS}
    for name, colour in (given or {}).items():
        if name_key(name) not in keys:
            raise InputError(
                f"A colour is given for {name!r}, which is none of: {', '.join(names)}."
            )
        try:
            chosen[name_key(name)] = ImageColor.getrgb(colour)[:3]
        except ValueError:
            raise InputError(f"{colour!r} is not a colour. Give one as blue or #0080ff.") from None
    for index, key in enumerate(keys):
        if key not in chosen:
            taken = np.array([*chosen.values(), (255, 255, 255)])
            candidates = np.array(_candidates(key, index))
            gaps = np.linalg.norm(candidates[:, None] - taken, axis=2).min(1)
            chosen[key] = tuple(candidates[gaps.clip(max=_LEAST_DISTANCE).argmax()])
    palette = np.full((IGNORE + 1, 3), 255, np.uint8)
    palette[: len(keys)] = [chosen[key] for key in keys]
    return palette


def _candidates(name: str, index: int) -> list[np.ndarray]:
    """The best first: the colour of the name's last known word, its shades, and then any hue."""
    forms = (
        form
        for word in reversed(re.findall(r"\w+", name))
        for form in (word, word.removesuffix("s"), word.removesuffix("es"))
    )
    fitting = [np.array(_WORD_COLOURS[form]) for form in forms if form in _WORD_COLOURS][:1]
    shades = [
        colour + share * (towards - colour)
        for colour in fitting
        for share, towards in ((0, 0), (0.3, 255), (0.45, 0), (0.55, 255))
    ]
    hues = [
        np.multiply(colorsys.hsv_to_rgb((index + turn) * 0.618 % 1, saturation, value), 255)
        for saturation, value in ((0.65, 0.95), (0.9, 0.7), (0.35, 0.8))
        for turn in range(12)
    ]
    return [colour.astype(int) for colour in shades + hues]


def uavid_palette(names: Sequence[str]) -> np.ndarray:
    """UAVid's own colours. A `car` is its static car, and a class that it lacks its clutter."""
    classes = ClassSet(tuple(names), add_other=False)
    palette = np.zeros((IGNORE + 1, 3), np.uint8)
    for category, colour in UAVID_COLOURS.items():
        index = classes.index_of(category)
        if index != IGNORE and name_key(names[index]) != OTHER:
            palette[index] = colour
    return palette
