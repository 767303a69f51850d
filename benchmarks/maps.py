"""`eagle-d2 predict` with `fast` on large maps."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from eagle_d2.data import town
from eagle_d2.data.dataset import datasets_root
from eagle_d2.media import Box

from .command import run_predict
from .harness import Row

_FAST = ["--model", "street_to_uavid/fast"]
_SIDE = 65536  # 4.3 gigapixels
_PIXEL_METRES = 0.05
_PATCH = 2048


def made_up_maps() -> Iterator[Row]:
    """The same canvas with more and more of it filled, and then a map that is stored in strips."""
    jpeg = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "sparse_ok": True}
    with tempfile.TemporaryDirectory() as directory:
        path, output = Path(directory, "map.tif"), Path(directory, "out")
        for name, size, filled, layout in (
            ("tiled", (_SIDE, _SIDE), (_SIDE // 8, _SIDE // 8), jpeg),
            ("tiled", (_SIDE, _SIDE), (_SIDE // 4, _SIDE // 4), jpeg),
            ("tiled", (_SIDE, _SIDE), (_SIDE, _SIDE), jpeg),
            ("in strips", (8192, _SIDE), (8192, _SIDE), {"compress": "deflate", "zlevel": 1}),
        ):
            write_town_map(path, size, Box.of(filled), **layout)
            run = run_predict([path, *_FAST], output, time_files=True)
            megapixels, share = Box.of(filled).area / 1e6, run.file_seconds / run.seconds
            yield Row(
                f"A map of {size[1]}x{size[0]}, {name}, with {megapixels:,.0f} MP of data",
                f"{run.seconds:.1f} s, {run.gigabytes:.2f} GB",
                f"{1000 * run.seconds / megapixels:.0f} ms a megapixel",
                f"reading and writing {share:.0%}",
                "2 GB, 20%",
                run.gigabytes < 2 and share < 0.2,
                run._asdict(),
            )


def sparse_map() -> Iterator[Row]:
    """A real map that is 97% empty, against its two filled corners side by side."""
    path = datasets_root() / "sites/maps/nepal.tif"
    if not path.is_file():
        print(f"  skipped, as there is no {path}")
        return
    with tempfile.TemporaryDirectory() as directory, rasterio.open(path) as whole:
        corners = [((0, 2048), (21504, 23552)), ((11264, 13312), (0, 2048))]
        alone = Path(directory, "alone.tif")
        with rasterio.open(alone, "w", **whole.profile | {"height": 2048, "width": 4096}) as file:
            file.write(np.concatenate([whole.read(window=box) for box in corners], 2))
            file.write_mask(np.hstack([whole.read_masks(1, window=box) for box in corners]))
        rounds = [
            [run_predict([file, *_FAST], Path(directory, "out")).seconds for file in (path, alone)]
            for _ in range(5)
        ]
    sparse, dense = map(statistics.median, zip(*rounds, strict=True))
    yield Row(
        "A real map that is 97% empty",
        f"{sparse:.2f} s",
        f"{dense:.2f} s (its data alone)",
        f"{sparse / dense:.2f}x the time",
        "1.5x",
        sparse <= 1.5 * dense,
        {"seconds": rounds},
    )


def write_town_map(path: Path, size: tuple[int, int], filled: Box, **layout: Any) -> None:
    """The demo town from straight above, with a camera's noise, over and over."""
    camera = town.Camera((0, 0, 100), 0, 90, 54, _PATCH, _PATCH)
    patch = town.render(town.Town(0), camera).image.transpose(2, 0, 1)
    grain = np.random.default_rng(0).normal(0, 3, patch.shape[1:])
    patch = (patch + grain).clip(1, 255).astype(np.uint8)
    transform = rasterio.Affine(_PIXEL_METRES, 0, 500_000, 0, -_PIXEL_METRES, 5_000_000)
    profile = {"crs": "EPSG:32633", "transform": transform, "nodata": 0, "bigtiff": "YES"} | layout
    with rasterio.open(path, "w", "GTiff", size[1], size[0], 3, dtype="uint8", **profile) as file:
        for box in filled.cells((_PATCH, filled.right)):
            row = np.roll(np.tile(patch, box.size[1] // _PATCH), box.top // 7, 2)
            file.write(row, window=box.ranges)
