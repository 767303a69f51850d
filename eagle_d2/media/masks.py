"""Reading back the class indices that `predict` wrote, and that a user may have edited."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from eagle_d2.classes import IGNORE
from eagle_d2.errors import InputError

from .box import Box, Size
from .photos import open_image


@contextmanager
def open_ids(path: Path, size: Size, class_count: int) -> Iterator[Callable[[Box], np.ndarray]]:
    """Gives a function from a box to its ids, (h, w) uint8."""
    with ExitStack() as held:
        if path.suffix == ".tif":
            from .rasters import Raster  # GDAL takes a moment to load

            raster = held.enter_context(Raster(path, [1]))
            shape, values = raster.size, raster.stored_values
        else:
            with open_image(path) as image:
                whole = np.array(image)
            shape, values = whole.shape, lambda box: whole[box.slices]

        def read(box: Box) -> np.ndarray:
            ids = values(box) if shape == size else None
            if (
                ids is None
                or ids.dtype != np.uint8
                or ((ids >= class_count) & (ids < IGNORE)).any()
            ):
                raise InputError(
                    f"{path}: is no longer one band of class indices of {size[1]}x{size[0]} "
                    "pixels. Save it so, or pass --overwrite."
                )
            return np.ascontiguousarray(ids)

        yield read
