"""A head's answers on the tiles that are ready, at the size at which the page shows them."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import IGNORE
from eagle_d2.media import Box
from eagle_d2.media.box import Size
from eagle_d2.networks.taught_net import among_pixels

from ..resampling import Patch
from ..teaching.features import Stored, rescaled
from ..teaching.learner import Head
from .board import READY, Board

_FINE_TILES = 40  # in a wider view, a tile is too small on the screen to need all its cells


def tile_logits(stored: Stored, head: Head, stride: int = 1) -> Tensor:
    """(C, h, w), as a TaughtNet gives them, and then the share of each pixel that holds data.

    With a `stride`, they are those of every such cell alone.
    """
    cells, opinion, valid = stored["cells"], stored["opinion"], stored["valid"]
    from_cells, from_opinion = head.weight.split([cells.shape[2], opinion.shape[2]], 1)
    if stride > 1:
        stride = min(stride, *cells.shape[:2])
        factor, middle = len(opinion) // len(cells), stride // 2
        pixels = slice(middle * factor + factor // 2, None, stride * factor)
        cells = cells[middle::stride, middle::stride]
        opinion, valid = opinion[pixels, pixels], valid[pixels, pixels]
    logits = F.linear(cells.float(), from_cells).permute(2, 0, 1)
    if stride == 1:
        logits = among_pixels(logits[None], stored["shares"].float().permute(2, 0, 1)[None])[0]
    logits = logits + F.linear(opinion.float(), from_opinion, head.bias).permute(2, 0, 1)
    return torch.cat([logits, valid[None]])


def draw_ids(board: Board, head: Head, size: Size, box: Box) -> np.ndarray:
    """(h, w) uint8 for that box of the picture once it has `size`, and 255 where not known."""
    grid, ids = board.grid, np.full(box.size, IGNORE, np.uint8)
    numbers = board.within(rescaled(box, size, grid.size).grown(1))
    numbers = numbers[board.states[numbers] == READY]
    stride = math.ceil((len(numbers) / _FINE_TILES) ** 0.5)
    for number in numbers:
        tile = grid.tiles[number]
        whole = rescaled(tile.box, grid.scaled, size)
        part = rescaled(tile.core, grid.size, size).overlap(box)
        if part and (part := part.overlap(whole)) and (stored := board.stored(number)):
            maps = Patch.whole(tile_logits(stored, head, stride))
            shown = maps.resized(whole.size, part.within(whole))
            own = shown[:-1].max(0).indices.masked_fill_(shown[-1] < 0.5, IGNORE)
            ids[part.within(box).slices] = own.numpy()
    return ids
