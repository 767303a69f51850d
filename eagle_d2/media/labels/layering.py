"""What of a drawn shape shows: the part on the picture, and which of two lies on top."""

from typing import Any

import numpy as np
import shapely

from ..box import Box, Size
from .marks import Kind, Mark, Shape, rectangle


def within(geometry: Any, size: Size) -> Any | None:
    """Cut to a picture, or None if it lies outside. A click on its very edge is moved inside."""
    frame = rectangle(Box.of(size))
    if not geometry.intersects(frame):
        return None
    dimensions = shapely.get_dimensions(geometry)
    if not frame.covers(geometry):
        parts = shapely.get_parts(geometry.intersection(frame))
        geometry = shapely.union_all(parts[shapely.get_dimensions(parts) == dimensions])
    if geometry.is_empty:
        return None
    last = np.subtract(size[::-1], 1e-3)
    return geometry if dimensions == 2 else shapely.transform(geometry, lambda at: at.clip(0, last))


def unburied(marks: list[Mark]) -> list[Mark]:
    """An area inside a later one, as a car in a car park, was not drawn in order to be hidden."""
    areas = {
        at: mark.geometry
        for at, mark in enumerate(marks)
        if isinstance(mark, Shape) and mark.kind is Kind.AREA
    }
    if len(areas) < 2:
        return marks
    places, outlines = list(areas), np.array([*areas.values()])
    keys = [(at, 0.0) for at in range(len(marks))]
    covers = shapely.STRtree(outlines).query(outlines, "covered_by").T
    for inner, outer in sorted(covers.tolist(), key=lambda pair: -outlines[pair[0]].area):
        area, cover = outlines[inner].area, keys[places[outer]]
        if area < outlines[outer].area and keys[places[inner]] < cover:
            keys[places[inner]] = (cover[0], 1 / area)  # just above it, and the smallest last
    return [marks[at] for at in sorted(range(len(marks)), key=keys.__getitem__)]
