"""Pictures that are held whole: photo files, PIL images and arrays."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, features

from eagle_d2.errors import InputError

from .box import Box, Size
from .camera import Camera, read_camera
from .depth import eight_bits, white_level
from .jpeg import decode_jpeg
from .source import MAX_PIXELS, Source, Window, check_size

# Pillow's own limit is below what aerial cameras save.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
TURNED = range(2, 9)  # the EXIF orientations that change a picture


class Photo(Source):
    def __init__(
        self, window: Window, name: str = Source.name, camera: Camera | None = None
    ) -> None:
        self.window, self.name, self.camera = window, name, camera
        self.size = (window.pixels.shape[0], window.pixels.shape[1])

    def read(self, box: Box) -> Window:
        pixels, valid = self.window
        return Window(pixels[box.slices], None if valid is None else valid[box.slices])

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        """Grey, RGB or RGBA, of 8 or 16 bits."""
        shapes = ((), (1,), (3,), (4,))
        if (
            array.dtype not in (np.uint8, np.uint16)
            or array.ndim < 2
            or array.shape[2:] not in shapes
        ):
            raise InputError(
                "An image array must be uint8 or uint16, of shape (H, W), (H, W, 3) or (H, W, 4), "
                f"but this one is {array.dtype} of shape {array.shape}."
            )
        check_size(Source.name, *array.shape[:2])
        return cls(_window(array, Source.name))

    @classmethod
    def from_image(
        cls, image: Image.Image, name: str = Source.name, samples: np.ndarray | None = None
    ) -> Self:
        """`samples` are its pixels, if another library has decoded them."""
        check_size(name, image.height, image.width)
        window = _window(_samples(image) if samples is None else samples, name)
        exif = image.getexif()
        camera = read_camera(exif, image.info.get("xmp") or b"", (image.height, image.width))
        return cls(upright(window, exif.get(ExifTags.Base.Orientation)), name, camera)

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        name, suffix = str(path), Path(path).suffix.lower()
        with _naming(path):
            if suffix == ".avif" and not features.check("avif"):  # as in conda-forge's Pillow
                return cls(_window(_decoded_by_opencv(path), name), name)
            if suffix in (".heic", ".heif"):
                import pillow_heif

                pillow_heif.register_heif_opener()
            with _verified(path) as image:
                samples = None
                if image.format in ("JPEG", "MPO"):
                    decoded = decode_jpeg(Path(path).read_bytes())
                    samples = None if image.mode == "CMYK" else decoded
                elif image.format == "PNG" and ";16" in str(image.tile[0][3]):
                    samples = _decoded_by_opencv(path)  # Pillow keeps only the high byte of colour
                return cls.from_image(image, name, samples)


def upright(window: Window, orientation: object) -> Window:
    pixels, valid = window
    return Window(
        turned(pixels, orientation), None if valid is None else turned(valid, orientation)
    )


def turned(plane: np.ndarray, orientation: object) -> np.ndarray:
    """The way that this EXIF value says it is displayed."""
    if orientation not in TURNED:
        return plane
    plane = plane.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else plane
    plane = plane[::-1] if orientation in (3, 4, 7, 8) else plane
    return np.ascontiguousarray(plane[:, ::-1] if orientation in (2, 3, 6, 7) else plane)


def turned_points(points: np.ndarray, orientation: object) -> np.ndarray:
    """As `turned`, for (N, 2) x and y that run from 0 to 1."""
    points = points[:, ::-1] if orientation in (5, 6, 7, 8) else points
    return np.where([orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)], 1 - points, points)


def stored_size(path: str | Path) -> Size:
    """Without decoding it."""
    with _naming(path), Image.open(path) as image:
        return image.height, image.width


def stored_samples(path: str | Path) -> tuple[np.ndarray, np.ndarray | None]:
    """(H, W, bands), neither scaled nor turned, and the colours (N, 3) that they show as."""
    with _naming(path), _verified(path) as image:
        packing = str(image.tile[0][3]) if image.format == "PNG" else ""
        samples = _decoded_by_opencv(path) if ";16" in packing else np.asarray(image)
        palette = None
        if image.mode in ("P", "PA"):
            palette = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
        elif image.mode == "1" or packing in ("L;2", "L;4"):  # which Pillow stretches to 255
            step = {"L;2": 85, "L;4": 17}.get(packing, 255)
            samples = np.asarray(image.convert("L")) // step
            palette = np.arange(0, 256, step).astype(np.uint8)[:, None].repeat(3, 1)
        return np.atleast_3d(samples), palette


def stored_exif(path: str | Path) -> Image.Exif:
    """As `Photo` finds it. A PNG is decoded only if its tags may follow its pixels."""
    with _naming(path), Image.open(path) as image:
        if image.format == "PNG" and not _has_late_tags(path):
            return Image.Image.getexif(image)  # a PNG's own method would decode it
        return image.getexif()


def _has_late_tags(path: str | Path) -> bool:
    """Of a PNG. ImageMagick writes them after the pixels."""
    with open(path, "rb") as file:
        file.seek(8)
        is_late = False
        while len(head := file.read(8)) == 8:
            if is_late and head[4:] in (b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
                return True
            is_late |= head[4:] == b"IDAT"
            file.seek(int.from_bytes(head[:4]) + 4, os.SEEK_CUR)  # with its checksum
    return False


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """The file's own values, such as labels, turned the way that it is displayed."""
    with _naming(path), _verified(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        yield image


def read_sixteen_bits(path: str | Path, channel: int) -> np.ndarray:
    """(H, W) of a grey file, or one RGB channel."""
    with open_image(path):
        samples = _decoded_by_opencv(path)
        return samples if samples.ndim == 2 else samples[..., channel]


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path}: has over {MAX_PIXELS // 10**6} megapixels. Save it as a TIFF, which is read "
            "in windows."
        ) from error
    except Exception as error:  # damaged bytes surface as almost any type
        raise InputError(f"{path}: cannot be read as an image ({error})") from error


def _verified(path: str | Path) -> ImageFile.ImageFile:
    with Image.open(path) as image:
        check_size(path, image.height, image.width)
        image.verify()  # decoding passes over a PNG's checksums
    return Image.open(path)


def _decoded_by_opencv(path: str | Path) -> np.ndarray:
    samples = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise ValueError("it is damaged, or of an unknown kind")
    return samples if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]]


def _samples(image: Image.Image) -> np.ndarray:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return np.array(image)  # Pillow's conversion would clip these to white
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def _window(samples: np.ndarray, name: str) -> Window:
    samples = samples[..., None] if samples.ndim == 2 else samples
    colours, valid = samples[..., :3], None
    if samples.shape[2] == 4 and not samples[..., 3].all():
        valid = samples[..., 3] > 0
    if colours.dtype != np.uint8:
        colours = eight_bits(
            colours, white_level(colours if valid is None else colours[valid], name)
        )
    if colours.shape[2] == 1:
        colours = colours.repeat(3, 2)
    return Window(np.require(colours, requirements=("C", "W")), valid)
