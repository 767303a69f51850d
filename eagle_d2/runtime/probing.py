"""The scale of a picture that has no tags, found by trying: a model is unsure of tiny things."""

from collections.abc import Iterator

import torch
from torch import Tensor

from eagle_d2.media import Box, Source

from .resampling import Patch
from .scaled import ScaledSource
from .tiles import TileNetwork

_SIDE = 336  # of a sample, as the network sees it
_SAMPLES = 6
# In the mean of the top probability. One camera's frames gain less from any enlargement.
_WORTH_A_STEP, _WORTH_IN_ALL = 0.01, 0.035


def clearest_factor(source: Source, network: TileNetwork, least: float, most: float) -> float:
    """`least`, doubled for as long as the network grows surer of the same ground."""
    factor, gained = least, 0.0
    while 2 * factor <= most and (gain := _gain(source, network, factor)) >= _WORTH_A_STEP:
        factor, gained = 2 * factor, gained + gain
    return factor if gained >= _WORTH_IN_ALL else least


def _gain(source: Source, network: TileNetwork, factor: float) -> float:
    """Samples are compared in pairs: the middle of one, and that ground at twice the size."""
    height, width = (max(round(length * factor), 1) for length in source.size)
    if min(height, width) < _SIDE:
        return 0
    coarse, fine = (ScaledSource(source, (zoom * height, zoom * width)) for zoom in (1, 2))
    pairs = []
    for top, left in _spread(height - _SIDE, width - _SIDE):
        wide = Box.of((_SIDE, _SIDE)).moved(top, left)
        close = Box(*(2 * edge for edge in wide.grown(-_SIDE // 4)))
        near, far = fine.read(close), coarse.read(wide)
        if near is not None and far is not None and not _is_blank(near.maps):
            pairs.append((far.maps, near.maps))
        for scaled in (coarse, fine) if source.is_map else ():
            scaled.forget(lambda _: True)
        if len(pairs) == _SAMPLES:
            break
    if not pairs:
        return 0
    far_sure, near_sure = (
        network(torch.stack(tiles)).amax(1) for tiles in zip(*pairs, strict=True)
    )
    middle = Patch.whole(far_sure).box.grown(-(far_sure.shape[1] // 4))
    return float(near_sure.mean() - far_sure[:, *middle.slices].mean())


def _spread(height: int, width: int) -> Iterator[tuple[int, int]]:
    """Points that cover a rectangle evenly, however few are taken: the R2 sequence."""
    for index in range(8 * _SAMPLES):
        down, across = ((0.5 + index * step) % 1 for step in (0.5698403, 0.7548777))
        yield int(down * height), int(across * width)


def _is_blank(image: Tensor) -> bool:
    """Half of it or more has one colour, as a margin has."""
    return bool((image.diff(dim=2).abs().amax(0) < 0.01).float().mean() > 0.5)
