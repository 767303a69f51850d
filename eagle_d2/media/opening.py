"""Which reader a file gets."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from eagle_d2.errors import InputError

from .box import Box
from .camera import read_camera
from .companions import placing_files
from .photos import Photo, upright
from .source import Source, Window, check_size

IMAGE_EXTENSIONS = frozenset(
    {
        ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".bmp", ".webp", ".avif", ".heic",
        ".heif", ".tif", ".tiff", ".vrt",
    }
)  # fmt: skip
_TIFF, _BIG_TIFF = (b"II*\0", b"MM\0*"), (b"II+\0", b"MM\0+")
_TAG = ExifTags.Base


def open_source(path: str | Path, bands: Sequence[int] | None = None) -> Source:
    """`bands` are a raster's red, green and blue, or its one grey band, counted from 1."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
    is_raster = signature in (*_TIFF, *_BIG_TIFF) or path.suffix.lower() == ".vrt"
    if not is_raster and not placing_files(path):
        return Photo.from_file(path)

    from .rasters import Raster  # GDAL takes a moment to load, and most photos do without it

    exif = _tiff_tags(path) if signature in _TIFF else Image.Exif()
    raster = Raster(path, bands)
    if raster.place is not None:
        return raster
    if not is_raster:
        raster.close()
        return Photo.from_file(path)
    raster.camera = read_camera(exif, exif.get(_TAG.XMLPacket, b""), raster.size)
    if (orientation := exif.get(_TAG.Orientation, 1)) == 1:
        return raster
    with raster:
        check_size(path, *raster.size)
        window = raster.read(Box.of(raster.size))
        window = window or Window(raster.pixels(), np.zeros(raster.size, bool))
        return Photo(upright(window, orientation), str(path), raster.camera)


def read_image(path: str | Path) -> np.ndarray:
    """(H, W, 3) uint8 RGB."""
    with open_source(path) as source:
        return source.pixels()


def _tiff_tags(path: Path) -> Image.Exif:
    """GDAL passes over the orientation, and Pillow cannot decode every TIFF whose tags it reads."""
    exif = Image.Exif()
    try:
        with path.open("rb") as file:
            exif.load_from_fp(file)
            exif.get_ifd(ExifTags.IFD.Exif)  # while the file is open
            is_preview = _TAG.DNGVersion in exif or (
                exif.get(_TAG.NewSubfileType) == 1 and _TAG.SubIFDs in exif
            )
    except Exception as error:  # damaged bytes surface as almost any type
        raise InputError(f"{path}: cannot be read as an image ({error})") from error
    if is_preview:
        raise InputError(
            f"{path}: is a camera's raw file, of which only a thumbnail can be read. Develop it "
            "to a JPEG or TIFF."
        )
    return exif
