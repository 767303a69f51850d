"""The size at which a model looks at a picture."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from eagle_d2.errors import InputError
from eagle_d2.media import Box, Source
from eagle_d2.media.box import Size
from eagle_d2.media.source import MAX_PIXELS, check_size

from .probing import frames_across
from .resampling import Patch

AS_FRAME = "frame"
# A factor, AS_FRAME, a function that gives a source's factor, or None to find it out.
ScaleChoice = float | str | Callable[[Source], float] | None

_LARGEST_FACTOR = 2.5  # enlarging further shows the network nothing new
_LARGEST_FRAME = 110_000_000  # pixels; no camera's single frame has more
_PROBED_FROM = 6_000_000  # pixels


class Scale(NamedTuple):
    size: Size
    reason: str  # a phrase for the user

    def factor(self, original: Size) -> float:
        return (Box.of(self.size).area / Box.of(original).area) ** 0.5

    def described(self, source: Source) -> str:
        factor = self.factor(source.size)
        return " ".join([f"Scale {factor:.3g}, {self.reason}.", *source.notes()])


@dataclass(frozen=True)
class WorkingScale:
    short_edge: int  # of a frame; 0 keeps the frame's size
    longest_edge: int
    pixel_metres: float = 0.1  # on the ground, at which it looks at a map
    choice: ScaleChoice = None

    def __post_init__(self) -> None:
        if not (self.choice in (None, AS_FRAME) or callable(self.choice)):
            _checked(self.choice)

    def frame_size(self, size: Size) -> Size:
        """Frames of any resolution get one short edge, as each shows about as much ground."""
        given = self.choice if isinstance(self.choice, int | float) else None
        return _scaled(size, given or self._frame_factor(size))

    def apply(self, frame: Tensor) -> Tensor:
        """From (H, W, 3) to float32 (3, h, w), as a frame."""
        image = Patch.whole(frame.permute(2, 0, 1).float())
        return image.resized(self.frame_size(image.size))

    def choose(self, source: Source, device: str) -> Scale:
        scale = self._choose(source, device)
        limit = max(MAX_PIXELS, 16 * Box.of(source.size).area)
        check_size(f"{source.name}, once scaled", *scale.size, limit)
        return scale

    def _choose(self, source: Source, device: str) -> Scale:
        size = source.size
        if callable(self.choice):
            return Scale(_scaled(size, _checked(self.choice(source))), "as given")
        if self.choice is not None:
            return Scale(self.frame_size(size), "as given")
        if source.place is not None:
            return self._of_map(source)
        if source.camera is not None and source.camera.pixel_metres:
            return self._of_tagged_photo(size, source.camera.pixel_metres)
        factor, pixels = self._frame_factor(size), Box.of(size).area
        as_frame = Scale(_scaled(size, factor), "as one camera frame")
        if pixels < _PROBED_FROM or (source.camera is not None and pixels <= _LARGEST_FRAME):
            return as_frame
        frames = frames_across(source, math.sqrt(max(pixels / _LARGEST_FRAME, 1)), device)
        # A model with no short edge of its own, or one that is enlarged already, needs no more.
        found = min(frames * factor, max(_LARGEST_FACTOR if self.short_edge else 1, factor))
        if found == factor:
            return as_frame
        reason = f"as a mosaic: it has no tags, and looks like {frames:.2g} camera frames across"
        return Scale(_scaled(size, found), reason)

    def _frame_factor(self, size: Size) -> float:
        fitting = self.short_edge / min(size) if self.short_edge else 1
        return min(fitting, self.longest_edge / max(size))

    def _of_map(self, source: Source) -> Scale:
        assert source.place is not None
        known = source.place.pixel_at(source.size[0] / 2, source.size[1] / 2)
        pixel = known or source.place.likely_pixel()
        side = math.sqrt(pixel.area)
        seen = max(self.pixel_metres, side / _LARGEST_FACTOR)
        reason = f"by the map's pixels of {_length(side)}, to {_length(seen)}"
        if known is None:
            reason += "; that size is a guess, as the map has no usable coordinate system"
        if seen > self.pixel_metres:
            reason += (
                f"; the map is too coarse for this model, which needs {_length(self.pixel_metres)}"
            )
        return Scale(_scaled(source.size, pixel.down / seen, pixel.across / seen), reason)

    def _of_tagged_photo(self, size: Size, pixel: float) -> Scale:
        """As a frame, unless the camera was so high or so low that things would be out of scale."""
        frame, least = self._frame_factor(size), pixel / self.pixel_metres
        # Up to twice as fine as a map, as an oblique view's far half is coarser than its centre.
        factor = min(max(frame, least), 2 * least)
        # From very low, a picture that small would have too few pixels to outline anything.
        factor = min(max(factor, frame / 3), max(_LARGEST_FACTOR, frame))
        reason = (
            f"by the camera's height, pitch and focal length: pixels of {_length(pixel)}, "
            f"to {_length(pixel / factor)}"
        )
        return Scale(_scaled(size, factor), reason)


def _checked(factor: object) -> float:
    if not (isinstance(factor, int | float) and 0 < factor < math.inf):
        raise InputError(f"The scale must be a positive number, or `{AS_FRAME}`, but is {factor}.")
    return factor


def _scaled(size: Size, down: float, across: float | None = None) -> Size:
    return max(round(size[0] * down), 1), max(round(size[1] * (across or down)), 1)


def _length(metres: float) -> str:
    return f"{100 * metres:.3g} cm" if metres < 1 else f"{metres:.3g} m"
