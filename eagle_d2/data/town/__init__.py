"""A procedural town, ray-cast with labels through a car's or a drone's camera."""

from .camera import Camera
from .flight import fly
from .renderer import Rendering, render, render_pair, render_view
from .scene import CATEGORIES, Solid, Town

__all__ = [
    "CATEGORIES",
    "Camera",
    "Rendering",
    "Solid",
    "Town",
    "fly",
    "render",
    "render_pair",
    "render_view",
]
