"""How a photo was taken, by its EXIF and XMP tags."""

import math
import re
from dataclasses import dataclass
from typing import Any

from PIL import ExifTags, Image

from .box import Size

_TAG = ExifTags.Base
_FILM_DIAGONAL = math.hypot(36, 24)  # millimetres
_UNIT_MILLIMETRES = {2: 25.4, 3: 10, 4: 1}
# A height is measured from the take-off point, so a small one says little about the ground below.
_LEAST_HEIGHT = 2
_LEAST_PITCH = 20  # degrees; nearer to the horizon, the picture's centre is anywhere
_STRAIGHT_DOWN = 80


@dataclass(frozen=True)
class Camera:
    height: float | None = None  # metres
    pitch: float | None = None  # degrees below the horizon
    focal_length: float | None = None  # pixels

    @property
    def pixel_metres(self) -> float | None:
        """The width on flat ground of the pixel at the picture's centre."""
        if self.height is None or self.pitch is None or not self.focal_length:
            return None
        if self.height < _LEAST_HEIGHT or not _LEAST_PITCH <= self.pitch <= 180 - _LEAST_PITCH:
            return None
        return self.height / self.focal_length / math.sin(math.radians(self.pitch))

    @property
    def pixel_square_metres(self) -> float | None:
        """Only a view straight down gives all pixels about one area."""
        if self.pixel_metres is None or self.pitch is None:
            return None
        if abs(self.pitch - 90) > 90 - _STRAIGHT_DOWN:
            return None
        return self.pixel_metres**2 / math.sin(math.radians(self.pitch))


def read_camera(exif: Image.Exif, xmp: bytes | str, size: Size) -> Camera | None:
    """None if nothing says that a camera took it."""
    tags = dict(exif.get_ifd(ExifTags.IFD.Exif))
    text = xmp.decode("latin-1") if isinstance(xmp, bytes) else str(xmp)
    height = _xmp_number(text, r"\w+:(?:RelativeAltitude|AboveGroundAltitude)")
    pitch = _xmp_number(text, r"\w+:(?:Gimbal|Camera)PitchDegree")  # -90 is straight down
    if pitch is not None:
        pitch = -pitch
    elif (from_below := _xmp_number(text, "Camera:Pitch")) is not None:  # 0 is straight down
        pitch = 90 - from_below
    focal_length = _focal_pixels(tags, max(size), min(size))
    if height is None and focal_length is None and _TAG.FocalLength not in tags:
        return None
    return Camera(height, pitch, focal_length)


def _focal_pixels(tags: dict[int, Any], long: int, short: int) -> float | None:
    if equivalent := _positive(tags.get(_TAG.FocalLengthIn35mmFilm)):
        # It refers to the whole sensor's diagonal, and a 16:9 picture is cut from a 4:3 sensor.
        sensor_short = short if long < 1.6 * short else 0.75 * long
        return equivalent * math.hypot(long, sensor_short) / _FILM_DIAGONAL
    millimetres, density, width, height = (
        _positive(tags.get(tag))
        for tag in (
            _TAG.FocalLength,
            _TAG.FocalPlaneXResolution,
            _TAG.ExifImageWidth,
            _TAG.ExifImageHeight,
        )
    )
    unit = _UNIT_MILLIMETRES.get(tags.get(_TAG.FocalPlaneResolutionUnit, 2))
    if not (millimetres and density and unit):
        return None
    return millimetres * density / unit * long / (max(width, height) or long)


def _positive(value: Any) -> float:
    """0 for a tag that is missing or senseless."""
    try:
        return float(value) if 0 < float(value) < math.inf else 0
    except TypeError, ValueError, ZeroDivisionError:
        return 0


def _xmp_number(text: str, name: str) -> float | None:
    """Of an attribute or an element. Some makers write fractions."""
    number = r"([+-]?\d{1,12}(?:\.\d*)?)(?:/([1-9]\d{0,11}))?"
    match = re.search(rf"""\b{name}(?:\s*=\s*["']|>)\s*{number}\s*["'<]""", text)
    return float(match[1]) / int(match[2] or 1) if match else None
