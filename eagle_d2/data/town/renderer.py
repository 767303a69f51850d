"""Ray casting of a town."""

import itertools
from typing import NamedTuple

import numpy as np

from ..dataset import CAR_VIEW, DRONE_VIEW
from .camera import Camera
from .scene import CATEGORIES, Solid, Town

_SKY_COLOUR = np.array([175, 205, 235])
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_NOISE = np.random.default_rng(0).uniform(-1, 1, (32, 32, 32))
_GRAIN = {"tree": 0.3, "terrain": 0.12, "road": 0.05, "sidewalk": 0.04, "building": 0.03}


class Rendering(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8 RGB
    labels: np.ndarray  # (H, W) uint8 indices into CATEGORIES
    depth: np.ndarray  # (H, W) metres along the optical axis, infinite in the sky
    things: np.ndarray  # (H, W) uint16: the number of each car and person, and 0 elsewhere


def render_view(seed: int, view: str) -> Rendering:
    """Town number `seed`, from the "car" or the "drone" view."""
    return render(Town(seed), _cameras(seed)[view])


def render_pair(seed: int) -> tuple[Rendering, Rendering]:
    """One stretch of street, from a car and from a drone."""
    return render_view(seed, CAR_VIEW), render_view(seed, DRONE_VIEW)


def _cameras(seed: int) -> dict[str, Camera]:
    """The car drives north along x = 0, and the drone looks at the street ahead of it."""
    uniform = np.random.default_rng([seed, 1]).uniform
    north = uniform(-20, 20)
    car = Camera((uniform(-0.6, 0.6), north, 1.9), uniform(-35, 35), uniform(0, 8), 80)
    yaw, pitch, altitude = uniform(0, 360), uniform(40, 55), uniform(22, 30)
    reach = altitude / np.tan(np.radians(pitch))
    east_offset, north_offset = reach * np.sin(np.radians(yaw)), reach * np.cos(np.radians(yaw))
    drone = Camera((-east_offset, north + 15 - north_offset, altitude), yaw, pitch, 60)
    return {CAR_VIEW: car, DRONE_VIEW: drone}


def render(town: Town, camera: Camera) -> Rendering:
    origin, rays = np.array(camera.position), camera.rays()
    rays[rays == 0] = 1e-12
    depth = np.where(rays[..., 2] < 0, -origin[2] / rays[..., 2], np.inf)
    labels = np.full(depth.shape, CATEGORIES.index("sky"), np.uint8)
    colours = np.full(rays.shape, _SKY_COLOUR, float)
    things = np.zeros(depth.shape, np.uint16)
    ground = np.isfinite(depth)
    labels[ground], colours[ground] = town.ground(
        (origin + rays[ground] * depth[ground, None])[:, :2]
    )

    for solid in town.solids:
        if (window := _bounding_window(solid, camera)) is None:
            continue
        # In these coordinates the solid is the unit cube or the unit sphere.
        start, steps = (origin - solid.centre) / solid.half_size, rays[window] / solid.half_size
        distance = _hit_sphere(start, steps) if solid.rounded else _hit_cube(start, steps)
        nearer = (distance > 0) & (distance < depth[window])
        depth[window][nearer] = distance[nearer]
        labels[window][nearer] = CATEGORIES.index(solid.category)
        things[window][nearer] = solid.thing
        colours[window][nearer] = _shade(
            solid, start + steps[nearer] * distance[nearer, None], town.sun
        )

    points = origin + rays * np.minimum(depth, 1e4)[..., None]
    cells = np.floor(points * 2.5 + 0.37).astype(int) % len(_NOISE)
    grain = np.array([_GRAIN.get(name, 0) for name in CATEGORIES])[labels]
    colours *= (1 + grain * _NOISE[cells[..., 0], cells[..., 1], cells[..., 2]])[..., None]
    haze = 1 - np.exp(-depth / 600)[..., None]
    image = (colours + haze * (_SKY_COLOUR - colours)).clip(0, 255).astype(np.uint8)
    return Rendering(image, labels, depth, things)


def _bounding_window(solid: Solid, camera: Camera) -> tuple[slice, slice] | None:
    """Rows and columns outside which the solid cannot be seen."""
    corners = camera.project(solid.centre + _CORNERS * solid.half_size)
    size = np.array([camera.width, camera.height])
    pixels, depths = corners[:, :2], corners[:, 2:]
    if (depths <= 0).all() or (pixels < 0).all(0).any() or (pixels > size * depths).all(0).any():
        return None
    if (depths <= 0).any():
        return slice(None), slice(None)
    left, top = np.floor((pixels / depths).min(0).clip(0, size)).astype(int)
    right, bottom = np.ceil((pixels / depths).max(0).clip(0, size)).astype(int)
    return slice(top, bottom), slice(left, right)


def _hit_cube(start: np.ndarray, steps: np.ndarray) -> np.ndarray:
    entry = ((-np.sign(steps) - start) / steps).max(-1)
    leave = ((np.sign(steps) - start) / steps).min(-1)
    return np.where(entry <= leave, entry, np.inf)


def _hit_sphere(start: np.ndarray, steps: np.ndarray) -> np.ndarray:
    speed, approach = (steps**2).sum(-1), steps @ start
    discriminant = approach**2 - speed * (start @ start - 1)
    return np.where(discriminant >= 0, (-approach - np.sqrt(np.abs(discriminant))) / speed, np.inf)


def _shade(solid: Solid, points: np.ndarray, sun: np.ndarray) -> np.ndarray:
    """Colours (P, 3) at points (P, 3) of the unit solid."""
    normals = points if solid.rounded else np.trunc(points * (1 + 1e-6))
    colours = np.tile(solid.colour, (len(points), 1))
    if solid.category == "building":
        x, y, z = ((points + 1) * solid.half_size).T
        on_roof = normals[:, 2] > 0
        colours[on_roof] *= 0.8
        colours[~on_roof & ((x + y) % 2.6 < 1.3) & (np.abs(z % 3 - 1.7) < 0.65)] = (60, 80, 105)
    return colours * (0.7 + 0.4 * (normals @ sun).clip(-0.3, 1))[:, None]
