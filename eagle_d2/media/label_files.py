"""The values that a label file stores, and how they lie on the image that they label."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from eagle_d2.classes import IGNORE
from eagle_d2.classes.palette import Colour
from eagle_d2.errors import InputError

from .opening import displayed_size, may_be_raster, orientation_of
from .photos import TURNED, stored_samples, turned
from .source import check_size

if TYPE_CHECKING:
    from .place import Place


@dataclass
class LabelFile:
    path: Path
    values: np.ndarray  # (H, W, bands) of any type, as stored. A palette file gives its indices.
    palette: np.ndarray | None = None  # (colours, 3 or 4) uint8
    nodata: float | None = None
    place: Place | None = None

    def colours(self) -> np.ndarray:
        """(H, W, 3) uint8 RGB."""
        if self.palette is not None:
            return self.palette[:, :3].take(self.values[..., 0], axis=0, mode="clip")
        values = self.values
        values = values[..., :3] if values.shape[2] >= 3 else values[..., :1].repeat(3, 2)
        if values.dtype != np.uint8 and values.max() > 255:
            values = values // 256
        return values.astype(np.uint8, copy=False)

    def has_colours(self) -> bool:
        """Whether its channels differ, so that they cannot be ids."""
        values = self.values
        return values.shape[2] >= 3 and bool((values[..., 1:3] != values[..., :1]).any())

    def opaque(self) -> np.ndarray:
        """(H, W) bool, or just True if it has no alpha."""
        return self.values[..., -1] > 0 if self.values.shape[2] in (2, 4) else np.array(True)

    def distinct(
        self, by_colour: bool, id_channel: int | None = None
    ) -> tuple[np.ndarray, np.ndarray, list[Any]]:
        """Small integers (H, W) for its pixels, those that occur, and the id or colour of each."""
        if by_colour:
            codes, present, found = _coded(_packed(self.colours()))
            return codes, present, [*map(_unpack, found)]
        if self.values.shape[2] >= 3 and id_channel is not None:
            return _coded(self.values[..., id_channel])
        if self.has_colours():
            raise InputError(f"{self.path}: holds colours, but this data set's labels are ids")
        return _coded(self.values[..., 0])

    def aligned(self, indices: np.ndarray, image: str | Path | None) -> np.ndarray:
        """Its pixels' class indices (H, W) uint8, as they lie on the displayed image."""
        if self.place is not None:
            return indices if image is None else self._on_map(indices, Path(image))
        own = orientation_of(self.path)
        if own is None and image is not None:
            own = self._orientation_like(Path(image))
        return turned(indices, own)

    def _on_map(self, indices: np.ndarray, image: Path) -> np.ndarray:
        """On the image's grid, if that is georeferenced too. What it does not cover is ignored."""
        from .rasters import Raster

        if not may_be_raster(image):
            return indices
        with Raster(image, [1]) as raster:
            if self.place is None or raster.place is None:
                return indices
            check_size(image, *raster.size)
            if (moved := raster.onto_grid(indices, self.place, IGNORE)) is None:
                raise InputError(f"{self.path}: by its georeferencing, it lies outside {image}")
            return moved

    def _orientation_like(self, image: Path) -> int | None:
        """For a label with no tag. Some tools show a photo turned by its tag, and some do not."""
        orientation = orientation_of(image)
        if orientation not in TURNED:
            return None
        height, width = self.values.shape[:2]
        if (
            orientation in (5, 6, 7, 8) and height != width
        ):  # on its side, so the label's shape tells
            rows, columns = displayed_size(image)
            return orientation if (rows > columns) != (height > width) else None
        raise InputError(
            f"{self.path}: has no EXIF orientation, but its image {image} is turned by one, so it "
            "could lie either way. If it was drawn on the picture as a viewer shows it, run "
            "`exiftool -Orientation#=1 LABEL`, and if on the stored pixels, "
            f"`exiftool -Orientation#={orientation} LABEL`"
        )


def read_label_file(path: str | Path) -> LabelFile:
    path = Path(path)
    if may_be_raster(path):
        from .rasters import Raster  # GDAL takes a moment to load

        with Raster(path, [1]) as raster:
            if raster.driver in ("GTiff", "VRT") or raster.place is not None:
                return LabelFile(
                    path, raster.stored_bands(), raster.palette, raster.nodata, raster.place
                )
    return LabelFile(path, *stored_samples(path))


def unknown_labels(path: str | Path, labels: list[Any], advice: str = "") -> InputError:
    return InputError(
        f"{path}: unknown label {'colour' if isinstance(labels[0], tuple) else 'value'} "
        + ", ".join(map(str, labels[:5]))
        + (f" and {len(labels) - 5} more" if len(labels) > 5 else "")
        + advice
    )


def _coded(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Small integers (H, W) that stand for the values, those that occur, and their values."""
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < 2**24:
        present = np.flatnonzero(np.bincount(values.ravel().astype(np.intp)))
        return values, present, present.tolist()
    found, codes = np.unique(values, return_inverse=True)  # slower, as it sorts
    return codes.reshape(values.shape), np.arange(len(found)), found.tolist()


def _packed(colours: np.ndarray) -> np.ndarray:
    """(H, W) integers 0xBBGGRR."""
    return cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF


def _unpack(packed: int) -> Colour:
    red, green, blue = packed.to_bytes(3, "little")
    return red, green, blue
