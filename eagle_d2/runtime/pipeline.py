"""From a source to class indices, a part at a time, so that memory does not grow with it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from eagle_d2.classes import IGNORE
from eagle_d2.media import Box, Source
from eagle_d2.media.box import Size
from eagle_d2.networks.devices import CPU

from .resampling import Patch, footprint
from .scaled import ScaledSource
from .tiles import SURVEY_TILES, ProbabilityField, TileNetwork, Tiling, bands
from .trust import LEVELS

# Changes probabilities (C, h, w) before each pixel's class is chosen.
Step = Callable[[Patch, Source], Patch]

_MAP_PART, _PHOTO_PART = 2048, 4096  # pixels of the source; a 4K frame is one part
# Tiles wait in memory for the next row of parts, so a wide map is done in stripes. Those that two
# stripes share are run twice.
_STRIPE = 12288  # pixels, as the network sees them


@dataclass(frozen=True)
class Piece:
    """It unpacks as `box, ids`. One that a job has read back may lack the rest."""

    box: Box
    ids: np.ndarray  # (h, w) uint8 class indices, and 255 where there is no data
    confidence: np.ndarray | None = None  # (h, w) uint8: 255 times the top probability, else 0
    counts: np.ndarray | None = None  # (classes, LEVELS) pixels, by class and confidence

    def __iter__(self) -> Iterator[Any]:
        return iter((self.box, self.ids))


class Segmentation:
    """Of one source, at one scale. Take its `parts` in their order; any may be left out."""

    def __init__(
        self,
        source: Source,
        size: Size,
        tiling: Tiling,
        network: TileNetwork,
        steps: Sequence[Step],
        indices: Tensor,
        trim: bool = True,
        device: torch.device = CPU,
    ) -> None:
        """`indices` give the class index of each channel. `trim` cuts tiles down to their data.

        Pixels go to the `device` as they are read, and only a piece's two bytes of each return.
        """
        self.source, self._steps, self._indices = source, steps, indices.to(device)
        self._class_count = int(indices.max()) + 1
        self._scaled = ScaledSource(source, size, device)
        read = partial(self._scaled.read, trim=trim)
        self._field = ProbabilityField(tiling, size, read, network, device)
        side = _PHOTO_PART
        if source.is_map:  # a row of parts waits in memory, at the size that the network sees
            factor = size[0] / source.size[0]
            side = _MAP_PART // (1 if factor < 0.6 else 2 if factor < 1.2 else 4)
        self._tile = (tiling.size or size[1]) * (1 + SURVEY_TILES if tiling.survey else 1)
        self._part = (side, side)
        self._stripe = side * max(round(_STRIPE * source.size[1] / size[1] / side), 1)

    def parts(self) -> Iterator[Box]:
        whole = Box.of(self.source.size)
        for stripe in whole.cells((whole.bottom, self._stripe)):
            yield from stripe.cells(self._part)

    @torch.inference_mode()
    def piece(self, part: Box, wanted: np.ndarray | None = None) -> Piece | None:
        """None if no pixel of it holds data and is `wanted`, which is (h, w) bool."""
        self._forget_all_before(part)
        valid = self._scaled.valid(part) if wanted is None or wanted.any() else None
        if valid is None:
            return None
        if wanted is not None:
            valid &= wanted
        if (data := Box.around(valid)) is None:
            return None
        ids, confidence = np.full(part.size, IGNORE, np.uint8), np.zeros(part.size, np.uint8)
        data = data.moved(part.top, part.left)
        if self._scaled.device != CPU:
            self._field.prepare(data, self.source.size)
        for band, probabilities in self.probabilities(data):
            at = band.within(part).slices
            chosen, top = _top_choices(probabilities, self._indices)
            # At least 1, as 0 marks a pixel without data. A step may have left more than 1.
            levels = top.mul_(LEVELS - 1).round_().clamp_(1, LEVELS - 1).to(torch.uint8)
            np.copyto(ids[at], chosen.cpu().numpy(), where=valid[at])
            np.copyto(confidence[at], levels.cpu().numpy(), where=valid[at])
        return Piece(part, ids, confidence, self._counts(ids, confidence))

    @torch.inference_mode()
    def coarse(self) -> tuple[np.ndarray, np.ndarray]:
        """A whole frame's probabilities as bytes (C, h, w), not yet enlarged, and their counts."""
        patch = self._field.covering(Box.of(self.source.size), self.source.size)
        assert patch is not None  # as a frame holds data
        maps = self._stepped(patch).maps
        levels = (maps * (LEVELS - 1)).round_().clamp_(0, LEVELS - 1).to(torch.uint8)
        ids, top = (plane.cpu().numpy() for plane in _top_choices(levels, self._indices))
        return levels.cpu().numpy(), self._counts(ids, top)

    def cells_read_for(self, piece: Piece) -> Iterator[Box]:
        """The windows of the source that making this piece takes."""
        part, size = piece.box, self.source.size
        self._forget_all_before(part)
        yield from self._scaled.places(part)
        if (data := Box.around(piece.ids != IGNORE)) is not None:
            for tile in self._field.tiles_for(data.moved(part.top, part.left), size):
                yield from self._scaled.places(footprint(tile, self._field.size, size))

    def probabilities(self, box: Box) -> Iterator[tuple[Box, Tensor]]:
        """Band by band, (C, rows, width) at the source's resolution. Empty bands are left out."""
        size = self.source.size
        # Steps see the whole box. Without any, a band's own rows are all that is held.
        for window in [box] if self._steps else bands(box):
            if (patch := self._field.covering(window, size)) is not None:
                patch = self._stepped(patch)
                yield from ((band, patch.resized(size, band)) for band in bands(window))

    def _stepped(self, patch: Patch) -> Patch:
        for step in self._steps:
            patch = step(patch, self.source)
        return patch

    def _counts(self, ids: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        # They are float32, which is exact up to the 2**24 pixels of the largest part.
        bins = [self._class_count, LEVELS]
        counts = cv2.calcHist([ids, confidence], [0, 1], None, bins, [0, bins[0], 0, bins[1]])
        return counts.astype(np.uint32)

    def _forget_all_before(self, part: Box) -> None:
        source, scaled = self.source.size, self._field.size
        left = part.left - part.left % self._stripe
        ahead = (
            part._replace(right=left + self._stripe),
            Box(part.bottom, left, source[0] + 1, left + self._stripe),
        )
        needed = [footprint(box, source, scaled) for box in ahead]
        self._field.forget(lambda tile: not any(map(tile.overlap, needed)))
        self._scaled.forget(lambda cell: not any(map(cell.overlap, ahead)))
        if self.source.cell[1] > self._stripe:  # a file in strips, of which the rest is not held
            stripe = Box(0, left, source[0], left + self._stripe)
            tiles = footprint(stripe, source, scaled).grown(self._tile)
            bounds = footprint(tiles, scaled, source)
            if bounds != self._scaled.bounds:
                self._scaled.bounds = bounds
                self._scaled.forget(lambda _: True)


def top_classes(probabilities: Tensor, indices: Tensor) -> Tensor:
    return _top_choices(probabilities, indices)[0].cpu()


def _top_choices(probabilities: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's class index and its probability, both (h, w)."""
    # On a CPU, `max` is several times faster than `argmax` along the first dimension.
    top, channels = probabilities.max(0)
    return indices.to(probabilities.device)[channels], top
