"""Labels for which all that is not outlined is background."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from eagle_d2.classes import OTHER

from ..box import Box
from ..opening import may_be_raster, open_source
from ..source import Source
from .marks import Mask
from .pictures import Labels, PictureLabels

_SPANNED = 2 / 3  # of a map's data, from which outlines are taken to be for all of it
_LARGEST_TILE = 2048 * 2048


def with_background(
    labels: Labels, guesses_extent: bool, bands: Sequence[int] | None = None
) -> tuple[Labels, list[str]]:
    """With the rest of each labelled picture as `other`, and a note on any guess.

    With `guesses_extent`, outlines in one part of a map speak only for the box around them.
    """
    names = labels.names if OTHER in labels.names else (*labels.names, OTHER)
    pictures, notes = [], []
    for picture in labels.pictures:
        box = Box.of(picture.size)
        is_tile = len(labels.pictures) > 1 and box.area <= _LARGEST_TILE
        is_whole = not guesses_extent or labels.lists_objects or is_tile
        if not is_whole and (part := _outlined_part(picture, bands)):
            box = part
            notes.append(
                f"{picture.shot.path}: its outlines lie in one part of it, so only the box around "
                f"them counts (x {box.left} to {box.right}, y {box.top} to {box.bottom})."
            )
        lowest = Mask(partial(_filled, names.index(OTHER)), box)
        pictures.append(picture.with_marks([lowest, *picture.marks]))
    return replace(labels, names=names, pictures=pictures), notes


def _filled(label: int, box: Box) -> np.ndarray:
    return np.full(box.size, label, np.uint8)


def _outlined_part(picture: PictureLabels, bands: Sequence[int] | None) -> Box | None:
    """None for a photo, and for a map over most of which the outlines are spread."""
    if not picture.marks or not may_be_raster(picture.shot.path):
        return None
    whole, boxes = Box.of(picture.size), np.array([mark.box for mark in picture.marks])
    part = Box(*boxes[:, :2].min(0).tolist(), *boxes[:, 2:].max(0).tolist()).overlap(whole)
    with open_source(picture.shot.path, bands) as source:
        if part is None or not source.is_map:
            return None
        inside, total = sum(_data_pixels(source, cell) for cell in part.cells(source.cell)), 0
        for cell in whole.cells(source.cell):
            total += _data_pixels(source, cell)
            if inside < _SPANNED * total:
                return part
    return None


def _data_pixels(source: Source, box: Box) -> int:
    if (window := source.read(box)) is None:
        return 0
    return box.area if window.valid is None else int(np.count_nonzero(window.valid))
