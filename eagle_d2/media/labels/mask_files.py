"""A picture of ids or of colours, as a mark on the photo or map that it labels."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from eagle_d2.classes import IGNORE
from eagle_d2.classes.palette import Colour

from ..box import Box
from ..footage import Shot
from ..label_files import LabelFile, read_label_file, unknown_labels
from ..opening import displayed_size, may_be_raster, orientation_of
from ..rasters import Raster
from ..source import MAX_PIXELS
from .canvas import Canvas
from .class_table import ClassTable
from .legends import Legend, voc_colour
from .marks import Mask
from .matching import NoFit
from .parsing import reading
from .planes import stretched

_WHITE = (255, 255, 255)  # with which `predict` shows no data
_SAMPLED_WINDOWS = 15
_SOLID = np.ones((5, 5), np.uint8)  # wider than the blended rim of a brush


@dataclass(frozen=True, eq=False)
class Decoder:
    """From a mask's ids or colours to labels."""

    legend: Legend
    by_id: dict[Any, int]
    by_colour: dict[Colour, int]

    @classmethod
    def of(cls, legend: Legend, classes: ClassTable) -> Self:
        with reading(legend.path, "a list of classes"):
            labels = [*map(classes.declare, legend.names, legend.colours)]
        colours = legend.colours if any(legend.colours) else map(voc_colour, range(len(labels)))
        by_colour = {colour: at for colour, at in zip(colours, labels, strict=True) if colour}
        unknown = dict.fromkeys([_WHITE, voc_colour(IGNORE)], IGNORE)
        return cls(legend, {IGNORE: IGNORE} | dict(enumerate(labels)), unknown | by_colour)

    def fitted_to(self, masks: Iterable[Path]) -> Self:
        """Masks of one class are often white on black. 255 is that class if none has a 1."""
        if len(self.legend.names) != 2 or any(self.legend.colours):
            return self
        marked = (values for path in masks for values in _marked_windows(path))
        if any((values == 1).any() for values in islice(marked, _SAMPLED_WINDOWS)):
            return self
        return replace(self, by_id={0: self.by_id[0], IGNORE: self.by_id[1]})

    def decode(self, file: LabelFile) -> np.ndarray:
        """(H, W) uint8, as the file stores them."""
        by_colour = self._is_by_colour(file)
        codes, present, found = file.distinct(by_colour)
        known: dict[Any, int] = self.by_colour if by_colour else self._ids(file)
        table = np.full(present[-1] + 1, IGNORE, np.uint8)
        table[present] = [known.get(value, IGNORE) for value in found]
        labels = table[codes]
        is_unknown = [value not in known and value == value for value in found]  # NaN is no data
        if any(is_unknown):
            stray = np.isin(codes, present[is_unknown]) & file.opaque()
            if by_colour:
                stray = cv2.erode(stray.view(np.uint8), _SOLID) > 0
            if stray.any():
                wrong = [found[at] for at in np.searchsorted(present, np.unique(codes[stray]))]
                raise unknown_labels(file.path, wrong, f". {self.legend.path} lists the classes")
        return np.where(file.opaque(), labels, np.uint8(IGNORE))

    def _is_by_colour(self, file: LabelFile) -> bool:
        """A palette's colours count if they are the legend's, as editors renumber its indices."""
        if file.palette is not None:
            indices = [at for at in file.distinct(False)[2] if at != file.nodata]
            used = file.palette[:, :3].take(indices, axis=0, mode="clip")
            colours = [*map(tuple, used.tolist())]
            if {*zip(indices, colours, strict=True)} <= {*enumerate(self.legend.colours)}:
                return False  # both agree, and two classes may have one colour
            known = [colour in self.by_colour for colour in colours]
            is_grey = (used == used[:, :1]).all()
            is_ids = all(at in self.by_id for at in indices)
            return any(self.legend.colours) and (all(known) or not (is_ids or is_grey))
        if file.has_colours():
            return True
        greys = {at[0] for at in self.legend.colours if at and at[0] == at[1] == at[2]}
        values = set(file.distinct(False)[2])
        return values <= greys and (file.values.shape[2] > 2 or values != {0})

    def _ids(self, file: LabelFile) -> dict[Any, int]:
        """A class's own id stays that class, even as the no-data value."""
        void = {} if file.nodata is None else {file.nodata: IGNORE}
        return self.by_id | void if file.nodata == IGNORE else void | self.by_id


def _marked_windows(path: Path) -> Iterator[np.ndarray]:
    """Those parts of its first band that hold more than zeros and its no-data value."""
    if not may_be_raster(path):
        yield from filter(np.any, [read_label_file(path).values[..., 0]])
        return
    with Raster(path, [1]) as raster:
        for values in map(raster.stored_values, Box.of(raster.size).cells(raster.cell)):
            if values[values != raster.nodata].any():
                yield values


def mask_on(shot: Shot, path: Path, decoder: Decoder) -> Mask:
    """One that is georeferenced or very large is read in windows, and any other whole."""
    if may_be_raster(path) and may_be_raster(shot.path):
        with Raster(path, [1]) as mask, Raster(shot.path, [1]) as picture:
            if mask.place is not None and picture.place is not None:
                if (box := mask.extent_on(picture)) is None:
                    raise NoFit(f"by its georeferencing, it lies off {shot.path}")
                return Mask(partial(_map_window, path, decoder, picture.place), box)
            if mask.size == picture.size and Box.of(mask.size).area > MAX_PIXELS:
                return Mask(partial(_map_window, path, decoder, None), Box.of(mask.size))
    return whole_mask(shot, path, partial(decoded_on, shot, path, decoder))


def whole_mask(shot: Shot, path: Path, decode: Callable[[], np.ndarray]) -> Mask:
    size = Canvas.of(shot, displayed_size(path)).size
    return Mask(stretched(decode, size), Box.of(size))


def decoded_on(shot: Shot, path: Path, decoder: Decoder) -> np.ndarray:
    """(H, W) uint8 at its own size, turned as the picture is."""
    file = read_label_file(path)
    labels = decoder.decode(file)
    is_turned = orientation_of(path) or orientation_of(shot.path)
    return file.aligned(labels, shot.path) if is_turned and file.place is None else labels


def _map_window(path: Path, decoder: Decoder, place: Any, box: Box) -> np.ndarray:
    with Raster(path, [1]) as raster:
        values, covered = raster.bands_on(place, box)
        labels = decoder.decode(LabelFile(path, values, raster.palette, raster.nodata))
    return labels if covered is None else np.where(covered, labels, np.uint8(IGNORE))
