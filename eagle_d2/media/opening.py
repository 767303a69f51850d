"""Which reader a file gets."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from eagle_d2.errors import InputError

from .box import Box, Size
from .camera import read_camera
from .companions import placing_files
from .photos import Photo, stored_exif, stored_size, upright
from .source import Source, Window, check_size

IMAGE_EXTENSIONS = frozenset(
    {
        ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".bmp", ".webp", ".avif", ".heic",
        ".heif", ".tif", ".tiff", ".vrt",
    }
)  # fmt: skip
_TIFF, _BIG_TIFF = (b"II*\0", b"MM\0*"), (b"II+\0", b"MM\0+")
_TURNED_BY_DECODER = (".heic", ".heif", ".avif")  # in every tool
_TAG = ExifTags.Base


def open_source(path: str | Path, bands: Sequence[int] | None = None) -> Source:
    """`bands` are a raster's red, green and blue, or its one grey band, counted from 1."""
    path = Path(path)
    if not may_be_raster(path):
        return Photo.from_file(path)

    from .rasters import Raster  # GDAL takes a moment to load, and most photos do without it

    exif = _tiff_tags(path) if _signature(path) in _TIFF else Image.Exif()
    raster = Raster(path, bands)
    if raster.place is not None:
        return raster
    if not _is_raster(path):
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


def displayed_size(path: Path) -> Size:
    """That of its source. Most photos are not decoded for it."""
    if may_be_raster(path) or path.suffix.lower() in _TURNED_BY_DECODER:
        with open_source(path, [1]) as source:
            return source.size
    height, width = stored_size(path)
    return (width, height) if orientation_of(path) in (5, 6, 7, 8) else (height, width)


def may_be_raster(path: Path) -> bool:
    """Whether it is GDAL's to read, by its format or by a file that may place it on the ground."""
    return _is_raster(path) or bool(placing_files(path))


def orientation_of(path: Path) -> int | None:
    """The EXIF value by which its reader turns it, if it has one."""
    if _signature(path) in _TIFF:
        return _tiff_tags(path).get(_TAG.Orientation)
    if _is_raster(path) or path.suffix.lower() in _TURNED_BY_DECODER:
        return None
    return stored_exif(path).get(_TAG.Orientation)


def _is_raster(path: Path) -> bool:
    return _signature(path) in (*_TIFF, *_BIG_TIFF) or path.suffix.lower() == ".vrt"


def _signature(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error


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
