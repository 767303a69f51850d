"""What is known of an object."""

from typing import NamedTuple

from eagle_d2.media import Box


class Found(NamedTuple):
    """Its box and area are in the picture's pixels."""

    name: str  # of its class
    box: Box
    area: int
    score: float  # its pixels' mean confidence, from 0 to 1
    track: int | None = None  # in video
    longitude: float | None = None  # of its box's centre, on a map
    latitude: float | None = None
    square_metres: float | None = None  # where a pixel's size is known


class TrackedFrame(NamedTuple):
    number: int
    seconds: float
    objects: list[Found]
