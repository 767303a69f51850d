"""A source at the size at which the network sees it, made a cell at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from eagle_d2.media import Box, Source
from eagle_d2.media.box import Size

from .resampling import Patch, footprint

# What a pixel without data shows: ImageNet's mean, which most backbones map to zero. Cells hold
# their difference from it, so that an empty one adds nothing. No pixel of 8 bits equals it.
_BLANK = torch.tensor([123.675, 116.28, 103.53])[:, None, None]
_CELL_PIXELS = 4_500_000
_TRIM_STEP = 32
_WORTH_TRIMMING = 0.7  # the share of a tile that its data may span


class _Cell(NamedTuple):
    share: Patch  # of the scaled picture, whose neighbours overlap it by a pixel or two
    valid: np.ndarray | None  # packed along the rows; None if every pixel holds data
    is_whole_picture: bool = False  # with no pixel missing; it then holds plain RGB


class ScaledSource:
    def __init__(self, source: Source, size: Size, device: torch.device) -> None:
        self.source, self.size, self.device = source, size, device
        self._blank = _BLANK.to(device)
        self.bounds = Box.of(source.size)  # what lies outside is not read, and counts as empty
        self._step = rows, columns = source.cell
        if source.is_map:  # an enlarged cell must stay small too
            most = _CELL_PIXELS * Box.of(source.size).area // Box.of(size).area // columns
            self._step = min(rows, max(most // 64, 1) * 64), columns
        self._cells: dict[Box, _Cell | None] = {}

    def read(self, box: Box, trim: bool = False) -> Patch | None:
        """RGB from 0 to 255, or None without data. With `trim`, it may be less than the box."""
        cells = [self._cell(at) for at in self.places(footprint(box, self.size, self.source.size))]
        if cells[0] is not None and cells[0].is_whole_picture:
            return Patch(cells[0].share.maps[:, *box.slices], box, self.size)
        total = torch.zeros(3, *box.size, device=self.device)
        for share in (cell.share for cell in cells if cell is not None):
            if common := share.box.overlap(box):
                total[:, *common.within(box).slices] += share.maps[
                    :, *common.within(share.box).slices
                ]
        if any(cell is None or cell.valid is not None for cell in cells):
            # On a CPU, NumPy's `any` is the faster.
            filled = total.numpy().any(0) if total.is_cpu else total.any(0).cpu().numpy()
            if (data := Box.around(filled)) is None:
                return None
            data = _aligned(data, Box.of(box.size))
            if trim and data.area < _WORTH_TRIMMING * box.area:
                total, box = total[:, *data.slices], data.moved(box.top, box.left)
        return Patch(total.add_(self._blank), box, self.size)

    def valid(self, box: Box) -> np.ndarray | None:
        """(h, w) bool, for a box of the source. None if none of its pixels holds data."""
        cells = {at: cell for at in self.places(box) if (cell := self._cell(at)) is not None}
        if not cells:
            return None
        valid = np.zeros(box.size, bool)
        for at, cell in cells.items():
            common = at.overlap(box)
            assert common is not None
            rows, columns = common.within(at).slices
            bits = True if cell.valid is None else np.unpackbits(cell.valid[rows], 1)[:, columns]
            valid[common.within(box).slices] = bits
        return valid

    def forget(self, is_done: Callable[[Box], bool]) -> None:
        """Frees the cells whose box in the source is done with."""
        self._cells = {at: cell for at, cell in self._cells.items() if not is_done(at)}

    def places(self, box: Box) -> list[Box]:
        """The cells that a box of the source touches."""
        return list(box.cells(self._step, self.bounds))

    def _cell(self, at: Box) -> _Cell | None:
        if at not in self._cells:
            self._cells[at] = self._load(at)
        return self._cells[at]

    def _load(self, at: Box) -> _Cell | None:
        window, size = self.source.read(at), self.source.size
        if window is None or not (window.valid is None or window.valid.any()):
            return None
        pixels = torch.from_numpy(window.pixels).permute(2, 0, 1).to(self.device)
        valid = None if window.valid is None or window.valid.all() else window.valid
        if at.size == size and valid is None:
            return _Cell(Patch.whole(Patch.whole(pixels.float()).resized(self.size)), None, True)
        offsets = pixels.to(torch.float32, memory_format=torch.contiguous_format)
        offsets -= self._blank
        if valid is not None:
            offsets *= torch.from_numpy(valid).to(self.device)
        box = footprint(at, size, self.size)
        share = Patch(offsets, at, size).resized(self.size, box).half()  # a map holds many
        return _Cell(Patch(share, box, self.size), None if valid is None else np.packbits(valid, 1))


def _aligned(data: Box, tile: Box) -> Box:
    cells = data.grown(_TRIM_STEP // 2).coarsened((_TRIM_STEP, _TRIM_STEP))
    return Box(*(_TRIM_STEP * edge for edge in cells)).overlap(tile) or tile
