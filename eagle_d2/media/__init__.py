"""Photos, maps and video as users save them. Training, scoring and prediction read through here."""

from .box import Box
from .opening import open_source, read_image
from .photos import Photo
from .source import Source, Window

__all__ = ["Box", "Photo", "Source", "Window", "open_source", "read_image"]
