"""Where an object lies on the ground, and how much of it it covers."""

from eagle_d2.media import Source

from ..areas import pixel_square_metres
from .found import Found


def placed(found: Found, source: Source) -> Found:
    top, left, bottom, right = found.box
    centre = source.place and source.place.degrees_at((top + bottom) / 2, (left + right) / 2)
    longitude, latitude = (round(angle, 8) for angle in centre) if centre else (None, None)
    pixel = pixel_square_metres(source, found.box)
    square_metres = pixel and round(found.area * pixel, 4)
    return found._replace(longitude=longitude, latitude=latitude, square_metres=square_metres)
