"""Class indices as polygons: simplified, yet with no gap between neighbours."""

import numpy as np
import shapely
from rasterio import Affine, features

from eagle_d2.classes import IGNORE
from eagle_d2.media import Box

_SIDE_CODE = 256  # times 1 to 4, added to the ids around a part


def traced(surroundings: np.ndarray, box: Box, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The box's polygons in (column, row), and their class indices, of which 255 is one.

    `surroundings` are the ids of the box, framed by a pixel on each side. The frame gets other
    codes. So the border stays straight, and has a corner wherever a polygon on either side of it
    has one. `tolerance` is the root of the largest area that dropping one corner may change.
    """
    framed = surroundings.astype(np.int16)
    for code, side in enumerate((framed[0], framed[-1], framed[1:-1, 0], framed[1:-1, -1]), 1):
        side += code * _SIDE_CODE
    origin = Affine.translation(box.left - 1, box.top - 1)
    shapes = list(features.shapes(framed, transform=origin))
    ids = np.array([value for _, value in shapes], int)
    rings = ([*map(np.array, shape["coordinates"])] for shape, _ in shapes)
    outlines = [shapely.Polygon(outer, holes) for outer, *holes in rings]
    # Neighbours must share every corner, and GDAL leaves out those that lie on a straight line.
    outlines = shapely.set_precision(shapely.segmentize(outlines, 1), 1, mode="pointwise")
    outlines = shapely.set_precision(outlines, 0)
    polygons = shapely.coverage_simplify(outlines, tolerance, simplify_boundary=False)
    return polygons[ids <= IGNORE], ids[ids <= IGNORE]
