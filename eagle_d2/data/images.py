"""Reading image files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from eagle_d2.errors import InputError

IMAGE_EXTENSIONS = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"})
MAX_PIXELS = 250_000_000

# Pillow's own limit is below what aerial cameras save.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def check_size(name: str | Path, height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise InputError(
            f"{name}: has {width}x{height} pixels, but the limit is 1 pixel to "
            f"{MAX_PIXELS // 10**6} megapixels"
        )


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """The decoded file, turned the way its EXIF tag says that it is displayed."""
    try:
        with Image.open(path) as image:
            check_size(path, image.height, image.width)
            image.verify()  # decoding passes over a PNG's checksums
        with Image.open(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            yield image
    except InputError:
        raise
    except Exception as error:  # damaged bytes surface as almost any type
        raise InputError(f"{path}: cannot be read as an image ({error})") from error


def read_image(path: str | Path) -> np.ndarray:
    """(H, W, 3) uint8 RGB."""
    with open_image(path) as image:
        return rgb_pixels(image, path)


def read_sixteen_bits(path: str | Path, channel: int) -> np.ndarray:
    """(H, W) of a grey file, or one RGB channel. Pillow keeps only the high byte of colour."""
    with open_image(path):
        pixels = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED))
        return pixels if pixels.ndim == 2 else pixels[..., 2 - channel]


def rgb_pixels(image: Image.Image, name: str | Path) -> np.ndarray:
    if image.mode in ("I", "F"):
        raise InputError(f"{name}: 32-bit pixels have no known range; save as 8 or 16 bits")
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip these to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))
