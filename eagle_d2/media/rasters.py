"""TIFF files and georeferenced rasters of any size, read in windows through GDAL."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.warp
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from eagle_d2.errors import InputError
from eagle_d2.spacing import evenly_spaced

from .bands import alpha_band, picture_bands
from .box import Box, Size
from .companions import projection_files, virtual_parts
from .depth import eight_bits, white_level
from .margin import Margin
from .place import Place
from .source import Source, Window, check_size
from .voids import Voids, find_voids

MAX_MAP_PIXELS = 60_000_000_000
GDAL_ERRORS = (RasterioError, CPLE_BaseError)
_GDAL_SETTINGS = {
    "GDAL_CACHEMAX": 128 * 2**20,  # by default it fills a twentieth of the machine's memory
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
}
# By content, GDAL would also take files that name web services.
_DRIVERS = ["GTiff", "VRT", "JPEG", "PNG", "BMP", "WEBP"]
_ANY_SYSTEM = "EPSG:3857"  # between two grids of one system, it does not matter which
_SAMPLED_CELLS = 24  # from which the range of the values is judged


@contextmanager
def gdal_settings() -> Iterator[None]:
    with rasterio.Env(**_GDAL_SETTINGS):
        yield


def open_dataset(path: Path | str, mode: str = "r", **options: Any) -> Any:
    """As `rasterio.open`, for a local file, which need not be georeferenced."""
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        if mode == "r":
            return rasterio.io.DatasetReader(str(path), driver=_DRIVERS, **options)
        return rasterio.open(path, mode, **options)


def _systems(first: Place, second: Place) -> tuple[Any, Any]:
    """Where only one of them has a coordinate system, it holds for both."""
    return first.crs or second.crs or _ANY_SYSTEM, second.crs or first.crs or _ANY_SYSTEM


def _is_same_grid(first: Place, second: Place) -> bool:
    own, other = _systems(first, second)
    return own == other and first.transform == second.transform


def _box_on(box: Box, own: Place, other: Place) -> Box:
    """The pixels of another grid around a box of one's own."""
    grid = np.meshgrid(np.linspace(box.left, box.right, 9), np.linspace(box.top, box.bottom, 9))
    columns, rows = np.reshape(grid, (2, -1))
    points = rasterio.warp.transform(*_systems(own, other), *own.transform @ (columns, rows))
    columns, rows = np.clip(~other.transform @ np.array(points), -1, 2**31).round(3)
    corners = (*np.floor([rows.min(), columns.min()]), *np.ceil([rows.max(), columns.max()]))
    return Box(*map(int, corners))


class Raster(Source):
    def __init__(self, path: Path, bands: Sequence[int] | None = None) -> None:
        self.name, self._path = str(path), path.absolute()
        with ExitStack() as held, self._reading():
            held.enter_context(gdal_settings())
            self._check_parts()
            self._dataset = dataset = held.enter_context(open_dataset(self._path))
            self.size, self.driver = dataset.shape, dataset.driver
            check_size(path, self.size[0], self.size[1], MAX_MAP_PIXELS)
            self._bands = picture_bands(dataset, bands, self.name)
            self._alpha = alpha_band(dataset, self._bands)
            flags = dataset.mask_flag_enums[self._bands[0] - 1]
            self._has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
            self._palette = None  # (4, colours)
            if dataset.colorinterp[self._bands[0] - 1].name == "palette":
                self._palette = np.array([*dataset.colormap(self._bands[0]).values()], np.uint8).T
            if not dataset.transform.is_identity and not dataset.transform.is_degenerate:
                self.place = Place(dataset.transform, dataset.crs or self._projection_file())
            self._held = held.pop_all()

    def close(self) -> None:
        self._held.close()

    @property
    def cell(self) -> Size:
        is_tiled = self._dataset.block_shapes[0][1] < self.size[1]
        return (1024, 1024) if is_tiled else super().cell

    def read(self, box: Box) -> Window | None:
        with self._reading():
            margin = self._margin
            if any(empty is not None and empty.cover(box) for empty in (self._voids, margin)):
                return None
            samples, valid = self._samples(box)
            if valid is not None and not valid.any():
                return None
            pixels = self._colours(samples)
        if margin is not None and (inside := margin.valid(box, pixels)) is not None:
            valid = inside if valid is None else valid & inside
        return Window(pixels.transpose(1, 2, 0), None if valid is None or valid.all() else valid)

    def pixels(self) -> np.ndarray:
        check_size(self.name, *self.size)
        with self._reading():
            return np.ascontiguousarray(self._picture(Box.of(self.size)).transpose(1, 2, 0))

    def glimpse(self, box: Box, size: Size) -> np.ndarray:
        with self._reading():  # GDAL takes an overview, if the file has one
            return np.ascontiguousarray(self._picture(box, size).transpose(1, 2, 0))

    def notes(self) -> list[str]:
        notes = []
        with self._reading():
            if self._palette is None and self._dataset.dtypes[0] != "uint8":
                notes.append(f"Its values are read from 0 to {self._white:.5g}.")
            if not self._is_tagged and self._margin is not None and self._margin.share:
                colour = "white" if self._margin.is_white else "black"
                notes.append(f"Its {colour} margin, {self._margin.share:.1%} of it, is left out.")
        if self.place is None and self._dataset.gcps[0]:
            notes.append(
                "It has only control points, and so is no map until `gdalwarp` makes it one."
            )
        return notes

    def stored_values(self, box: Box) -> np.ndarray:
        """(h, w) of its first band, as they are."""
        with self._reading():
            return self._dataset.read(self._bands[0], window=box.ranges)

    @property
    def palette(self) -> np.ndarray | None:
        """(N, 4), if its values are indices of colours."""
        return None if self._palette is None else self._palette.T

    @property
    def nodata(self) -> float | None:
        nodata = self._dataset.nodata
        is_rounded = nodata is not None and self._is_float
        return float(np.dtype(self._dataset.dtypes[0]).type(nodata)) if is_rounded else nodata

    def stored_bands(self, box: Box | None = None) -> np.ndarray:
        """(h, w, bands) as they are, by default of all of it."""
        box = box or Box.of(self.size)
        check_size(self.name, *box.size)
        with self._reading():
            return self._dataset.read(window=box.ranges).transpose(1, 2, 0)

    def extent_on(self, other: Raster) -> Box | None:
        """The part of another map that it covers. Both are georeferenced."""
        assert self.place is not None and other.place is not None
        with self._reading():
            return _box_on(Box.of(self.size), self.place, other.place).overlap(Box.of(other.size))

    def bands_on(self, place: Place | None, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        """As `stored_bands`, for a box of the grid at `place`, with where it covers that box."""
        own = self.place
        if place is None or own is None or _is_same_grid(own, place):
            return self.stored_bands(box), None
        source, target = _systems(own, place)
        grid = place.transform @ rasterio.Affine.translation(box.left, box.top)
        values = np.full((self._dataset.count, *box.size), np.inf)
        with self._reading():
            rasterio.warp.reproject(
                rasterio.band(self._dataset, self._dataset.indexes),
                values,
                src_crs=source,
                dst_transform=grid,
                dst_crs=target,
                dst_nodata=np.inf,
            )
        covered = np.isfinite(values).any(0)
        filler = values[:, covered][:, :1, None] if covered.any() else 0  # a value that is valid
        values = np.where(covered, values, filler).astype(self._dataset.dtypes[0])
        return values.transpose(1, 2, 0), covered

    def onto_grid(self, plane: np.ndarray, place: Place, fill: int) -> np.ndarray | None:
        """A uint8 plane that lies at `place`, on this map's pixels. None if the two do not meet."""
        assert self.place is not None
        own, systems = self.place, _systems(place, self.place)
        if _is_same_grid(place, own) and plane.shape == self.size:
            return plane
        moved = np.full(self.size, -1, np.int16)
        with self._reading():
            rasterio.warp.reproject(
                plane.astype(np.int16),
                moved,
                src_transform=place.transform,
                src_crs=systems[0],
                dst_transform=own.transform,
                dst_crs=systems[1],
                dst_nodata=-1,
            )
        return np.where(moved < 0, fill, moved).astype(np.uint8) if moved.max() >= 0 else None

    def _samples(self, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        """(bands, h, w) as they are stored, and what the file's tags say of their validity."""
        dataset, masks = self._dataset, []
        samples = dataset.read(self._bands, window=box.ranges)
        if self._has_mask:
            masks.append(dataset.read_masks(self._bands[0], window=box.ranges) > 0)
        if self._alpha is not None:
            masks.append(dataset.read(self._alpha, window=box.ranges) > 0)
        if dataset.nodata is not None and not self._has_mask:
            missing = samples.dtype.type(dataset.nodata) if self._is_float else dataset.nodata
            masks.append((samples != missing).any(0))  # a colour may well lack one of its three
        if self._is_float:
            masks.append(np.isfinite(samples).all(0))
        if self._palette is not None and not self._palette[3].all():
            masks.append(self._palette[3].take(samples[0], mode="clip") > 0)
        return samples, np.logical_and.reduce(masks) if masks else None

    def _colours(self, samples: np.ndarray) -> np.ndarray:
        """(3, h, w) uint8."""
        if self._palette is not None:
            return self._palette[:3].take(samples[0], axis=1, mode="clip")
        colours = eight_bits(samples, self._white)
        return colours if len(colours) == 3 else colours.repeat(3, 0)

    def _picture(self, box: Box, size: Size | None = None) -> np.ndarray:
        shape = size and (len(self._bands), *size)
        return self._colours(self._dataset.read(self._bands, window=box.ranges, out_shape=shape))

    @property
    def _is_float(self) -> bool:
        return self._dataset.dtypes[0].startswith("float")

    @property
    def _is_tagged(self) -> bool:
        return self._has_mask or self._alpha is not None or self._dataset.nodata is not None

    @cached_property
    def _white(self) -> float:
        """One value for the whole raster, so that no window is brighter than its neighbour."""
        bits = int(self._dataset.tags(self._bands[0], "IMAGE_STRUCTURE").get("NBITS", 0))
        if bits and not self._is_float:
            return 2**bits - 1
        if self._dataset.dtypes[0] == "uint8":
            return 255
        voids = self._voids
        cells = [
            box for box in Box.of(self.size).cells(self.cell) if not (voids and voids.cover(box))
        ]
        spread = evenly_spaced(cells, _SAMPLED_CELLS)
        found = [np.zeros(0, self._dataset.dtypes[0])]
        for index, box in enumerate([*spread, *sorted({*cells} - {*spread})]):
            if index >= len(spread) and len(found) > _SAMPLED_CELLS // 4:
                break  # the rest are read only where those few were mostly empty
            samples, valid = self._samples(box)
            if valid is None:  # so they are integers; an untagged margin says nothing
                valid = samples.any(0) & (samples < np.iinfo(samples.dtype).max).any(0)
            if (values := samples[:, valid]).size:
                found.append(values[:, :: max(values.shape[1] // 50_000, 1)].ravel())
        return white_level(np.concatenate(found), self.name)

    @cached_property
    def _voids(self) -> Voids | None:
        dataset = self._dataset
        if not self._is_tagged:
            return None

        def is_empty(box: Box) -> bool:
            valid = self._samples(box)[1]
            return valid is not None and not valid.any()

        if not (self._has_mask and dataset.driver == "GTiff"):
            return find_voids(dataset, self._path, is_empty)
        # A mask is an image of its own in the file, after or among the overviews.
        for directory in range(2, 3 + len(dataset.overviews(1))):
            try:
                mask = open_dataset(f"GTIFF_DIR:{directory}:{self._path}")
            except GDAL_ERRORS:  # it lies in a file of its own
                break
            with mask:
                if (mask.shape, mask.count) == (dataset.shape, 1):
                    return find_voids(mask, self._path, is_empty)
        return None

    @cached_property
    def _margin(self) -> Margin | None:
        dataset = self._dataset
        packing = f"{dataset.driver} {dataset.tags(ns='IMAGE_STRUCTURE').get('COMPRESSION')}"
        lossy = any(word in packing for word in ("JPEG", "WEBP", "JXL"))
        # Lossy compression leaves a fringe of values that just miss the no-data value.
        is_fringed = lossy and dataset.nodata in (0, 255) and not self._has_mask
        if not self.is_map or (self._is_tagged and not is_fringed):
            return None
        margin = Margin(self.size, self._picture, lossy or dataset.driver == "VRT")
        margin.survey(self.cell, find_voids(dataset, self._path, margin.is_pure))
        return margin

    def _projection_file(self) -> Any:
        """GDAL reads a world file, but not the .prj that goes with it."""
        for path in projection_files(self._path):
            return rasterio.CRS.from_wkt(path.read_text("utf-8-sig", "replace"))
        return None

    def _check_parts(self) -> None:
        """A virtual raster may name files on this machine, but no address or service."""
        for part in list(virtual_parts(self._path)):
            if not part.is_file():
                raise InputError(f"{self.name}: its part {part} is missing, or is no local file.")
        for part in virtual_parts(self._path):
            open_dataset(part.absolute()).close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (*GDAL_ERRORS, ElementTree.ParseError, OSError, ValueError) as error:
            cause = error.__cause__ or error
            raise InputError(
                f"{self.name}: cannot be read as an image, and may be damaged ({cause})"
            ) from error
