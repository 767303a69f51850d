"""Anti-aliased bilinear resizing of maps that are too large to hold whole."""

import functools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.media.box import Box, Size

_INPUTS_AT_ONCE = 64  # lines; a product with more would mostly multiply by zero


class Patch(NamedTuple):
    """The part `box` of a map whose whole has `size`."""

    maps: Tensor  # (C, h, w)
    box: Box
    size: Size

    @classmethod
    def whole(cls, maps: Tensor) -> Patch:
        size = (maps.shape[1], maps.shape[2])
        return cls(maps, Box.of(size), size)

    def resized(self, size: Size, box: Box | None = None) -> Tensor:
        """That box of the whole map, once it has `size`. What the patch lacks counts as zero."""
        box = box or Box.of(size)
        rows, columns = map(_Axis, self.box.ranges, self.size, box.ranges, size)
        # Products mix rows faster than columns, so columns are mixed while there are few rows.
        if size[0] < self.size[0] and not (rows.is_whole and columns.is_whole):
            return columns.mix(rows.mix(self.maps, 1), 2)
        needed, maps = rows.cut(self.maps)
        return needed.mix(columns.mix(maps, 2), 1)


def footprint(box: Box, size: Size, other: Size) -> Box:
    """The pixels that are mixed with this box, either way, where the map has the `other` size."""
    (top, bottom), (left, right) = map(_reach, box.ranges, size, other)
    return Box(top, left, bottom, right)


def _reach(span: tuple[int, int], length: int, other: int) -> tuple[int, int]:
    if length == other:
        return max(span[0], 0), min(span[1], other)
    step = other / length
    reach = max(step, 1)
    return max(int(span[0] * step - reach), 0), min(math.ceil(span[1] * step + reach), other)


class _Axis(NamedTuple):
    held: tuple[int, int]
    length: int
    wanted: tuple[int, int]
    new_length: int

    @property
    def is_whole(self) -> bool:
        return (self.held, self.wanted) == ((0, self.length), (0, self.new_length))

    def cut(self, maps: Tensor) -> tuple[_Axis, Tensor]:
        """Without the rows that it does not need."""
        first, last = self._inputs(self.wanted)
        return self._replace(held=(first, last)), self._narrowed(maps, 1, first, last)

    def mix(self, maps: Tensor, dimension: int) -> Tensor:
        if self.length == self.new_length:
            return self._narrowed(maps, dimension, *self.wanted)
        if self.is_whole:
            height, width = maps.shape[1:]
            size = (self.new_length, width) if dimension == 1 else (height, self.new_length)
            shrinks = self.new_length < self.length
            return F.interpolate(maps[None], size, mode="bilinear", antialias=shrinks)[0]
        parts = []
        lines = max(_INPUTS_AT_ONCE * self.new_length // self.length, 16)
        for start in range(*self.wanted, lines):
            span = (start, min(start + lines, self.wanted[1]))
            first, last = self._inputs(span)
            shares = _weights(span, (first, last), self.length, self.new_length)
            weights = torch.from_numpy(shares).to(maps.device)
            part = self._narrowed(maps, dimension, first, last)
            parts.append(weights @ part if dimension == 1 else part @ weights.T)
        return torch.cat(parts, dimension) if len(parts) > 1 else parts[0]

    def _inputs(self, span: tuple[int, int]) -> tuple[int, int]:
        first, last = (
            min(max(edge, self.held[0]), self.held[1])
            for edge in _reach(span, self.new_length, self.length)
        )
        return first, last

    def _narrowed(self, maps: Tensor, dimension: int, first: int, last: int) -> Tensor:
        return maps.narrow(dimension, first - self.held[0], last - first)


@functools.lru_cache(1024)
def _weights(
    span: tuple[int, int], held: tuple[int, int], length: int, new_length: int
) -> np.ndarray:
    """(outputs, inputs). Positions need float64, as a map may be 100,000 pixels wide."""
    step, support = length / new_length, _reach(span, new_length, length)
    centres = (np.arange(*span) + 0.5) * step - 0.5
    weights = (max(step, 1) - np.abs(centres[:, None] - np.arange(*support))).clip(0)
    weights /= weights.sum(1, keepdims=True)
    return weights[:, held[0] - support[0] :][:, : held[1] - held[0]].astype(np.float32)
