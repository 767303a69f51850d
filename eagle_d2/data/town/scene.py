"""The town's plan: a grid of streets, with buildings, parks, cars and people. Lengths in metres."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

CATEGORIES = ("road", "building", "car", "tree", "terrain", "person", "sidewalk", "sky")

_ROAD_EDGE, _SIDEWALK_EDGE = 4.0, 6.0  # from a street's centre line
_DRIVING, _WALKING = (0.0, 7.0, 12.0), 1.4  # metres a second; a lane's cars share one speed
_BLOCKS = range(-2, 3)
_WALL_COLOURS = [(190, 120, 95), (215, 200, 170), (170, 170, 180), (150, 85, 70), (225, 220, 210)]


class Solid(NamedTuple):
    """A box along the axes, or the ellipsoid inside that box."""

    category: str
    centre: np.ndarray
    half_size: np.ndarray
    colour: np.ndarray
    rounded: bool = False
    thing: int = 0  # the number of the car or person that it is part of, from 1
    velocity: tuple[float, float, float] = (0, 0, 0)  # metres a second, in a flight


class Town:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self.block_size = self._random.uniform(36, 46)
        self.sun = np.array([*self._random.uniform(-0.6, 0.6, 2), 0.75])
        self._asphalt = self._vary((80, 80, 86), 3) + self._random.uniform(-12, 20)
        self._grass = self._vary((125, 160, 75), 12)
        self._paving = self._vary((180, 174, 165), 6)
        self.solids: list[Solid] = []
        self._things = itertools.count(1)
        for block in itertools.product(_BLOCKS, _BLOCKS):
            corner = np.multiply(block, self.block_size)
            self._fill_block(corner)
            for along in (0, 1):
                self._fill_street(corner, along)

    def ground(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels (P,) and colours (P, 3) of the ground at points (P, 2)."""
        from_streets = np.abs(
            (points + self.block_size / 2) % self.block_size - self.block_size / 2
        )
        nearest = from_streets.min(1)
        surface = np.digitize(nearest, [_ROAD_EDGE, _SIDEWALK_EDGE])
        labels = np.array([CATEGORIES.index(name) for name in ("road", "sidewalk", "terrain")])
        colours = np.stack([self._asphalt, self._paving, self._grass])[surface]
        along = from_streets.max(1)
        colours[(nearest < 0.15) & (along > _SIDEWALK_EDGE) & (along % 4 < 2)] = 225
        return labels[surface], colours

    def _fill_block(self, corner: np.ndarray) -> None:
        uniform = self._random.uniform
        plot = self.block_size / 2 - _SIDEWALK_EDGE
        for quarter in itertools.product((0.5, 1.5), repeat=2):
            centre = corner + _SIDEWALK_EDGE + np.multiply(quarter, plot)
            if uniform() < 0.5:
                size = [*(plot * uniform(0.55, 0.85, 2)), uniform(4, 13)]
                self._add("building", centre, 0, size, self._random.choice(_WALL_COLOURS))
                continue
            for _ in range(self._random.integers(1, 4)):
                spot, crown = centre + plot * uniform(-0.4, 0.4, 2), uniform(3.5, 6.5)
                self._add("tree", spot, 0, (0.4, 0.4, 2.5), (90, 65, 45))
                self._add("tree", spot, 1.6, (crown, crown, 1.1 * crown), (45, 100, 50), True)

    def _fill_street(self, corner: np.ndarray, along: int) -> None:
        uniform = self._random.uniform

        def turned(length: float, across: float) -> np.ndarray:
            return np.roll([length, across], along)

        street = round(corner[1 - along] / self.block_size)
        for distance, lane in itertools.product(np.arange(9, self.block_size - 6, 7), (-2.4, 2.4)):
            if uniform() < 0.3:
                spot, paint = corner + turned(distance + uniform(-1, 1), lane), uniform(20, 245, 3)
                self._add("car", spot, 0.2, [*turned(4.4, 1.9), 0.8], paint)
                self._add("car", spot, 1.0, [*turned(2.3, 1.7), 0.55], 0.45 * paint)
                speed = _DRIVING[(street + along + (lane < 0)) % len(_DRIVING)]
                self._join_last_two(turned(np.copysign(speed, lane), 0))
        for _ in range(self._random.integers(2, 6)):
            across = self._random.choice([-1, 1]) * uniform(_ROAD_EDGE + 0.4, _SIDEWALK_EDGE - 0.4)
            spot = corner + turned(uniform(5, self.block_size - 5), across)
            self._add("person", spot, 0, (0.75, 0.75, 1.7), uniform(20, 220, 3), True)
            self._add("person", spot, 1.6, (0.4, 0.4, 0.4), (215, 165, 135), True)
            self._join_last_two(turned(np.copysign(_WALKING, across), 0))

    def _join_last_two(self, velocity: np.ndarray) -> None:
        """Makes one thing of those solids."""
        thing, (east, north) = next(self._things), velocity.tolist()
        self.solids[-2:] = [
            solid._replace(thing=thing, velocity=(east, north, 0)) for solid in self.solids[-2:]
        ]

    def _add(
        self,
        category: str,
        spot: np.ndarray,
        base_height: float,
        size: ArrayLike,
        colour: ArrayLike,
        rounded: bool = False,
    ) -> None:
        half_size = np.asarray(size, float) / 2
        centre = np.array([*spot, base_height + half_size[2]])
        self.solids.append(Solid(category, centre, half_size, self._vary(colour, 10), rounded))

    def _vary(self, colour: ArrayLike, spread: float) -> np.ndarray:
        return np.asarray(colour) + self._random.normal(0, spread, 3)
