"""How many camera frames a picture without tags spans, found by trying.

A network is unsure of things that are too small. The zoo's `fast` is asked, whichever model is to
segment the picture: it is quick, it needs no download, and its confidence follows the scale most.
"""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor

from eagle_d2.media import Box, Source
from eagle_d2.media.box import Size

from .resampling import Patch, footprint
from .settings import for_this_machine
from .tiles import TileNetwork
from .weights import read_weights
from .zoo import released_file

_JUDGE = "street_to_uavid/fast"
_LARGEST_FACTOR = 2
_SIDE = 320  # of a sample, as the network sees it
_SAMPLES = 6
# In the mean of the top probability. Single frames gain less from any enlargement.
_WORTH_A_STEP, _WORTH_IN_ALL = 0.01, 0.03


@torch.no_grad()
def frames_across(source: Source, least: float, device: str) -> float:
    """Along its short edge: `least`, doubled for as long as the same ground grows clearer."""
    network, short_edge = _judge(device)
    count, gained = least, 0.0
    while 2 * (factor := count * short_edge / min(source.size)) <= _LARGEST_FACTOR:
        if (gain := _gain(source, network, factor, device)) < _WORTH_A_STEP:
            break
        count, gained = 2 * count, gained + gain
    return count if gained >= _WORTH_IN_ALL else least


@functools.cache
def _judge(device: str) -> tuple[TileNetwork, int]:
    weights = read_weights(released_file(_JUDGE))
    settings = for_this_machine(_JUDGE, weights.settings, {"MODEL.DEVICE": device})
    with torch.random.fork_rng(devices=[]):  # building draws numbers, and a caller may be seeded
        return weights.build_network(settings).predict_tiles, settings["INPUT.MIN_SIZE_TEST"]


def _gain(source: Source, network: TileNetwork, factor: float, device: str) -> float:
    """Samples are compared in pairs: the middle of one, and that ground at twice the size."""
    size = (round(source.size[0] * factor), round(source.size[1] * factor))
    pairs = []
    for wide in _spread(size):
        read = footprint(wide, size, source.size)
        window = source.read(read)
        if window is None or (window.valid is not None and window.valid.mean() < 0.9):
            continue
        pixels = torch.from_numpy(window.pixels).permute(2, 0, 1).to(device)
        patch = Patch(
            pixels.to(torch.float32, memory_format=torch.contiguous_format), read, source.size
        )
        close = Box(*(2 * edge for edge in wide.grown(-_SIDE // 4)))
        if not _is_blank(near := patch.resized((2 * size[0], 2 * size[1]), close)):
            pairs.append((patch.resized(size, wide), near))
        if len(pairs) == _SAMPLES:
            break
    if not pairs:
        return 0
    far_sure, near_sure = (
        network(torch.stack(tiles)).amax(1) for tiles in zip(*pairs, strict=True)
    )
    middle = Patch.whole(far_sure).box.grown(-(far_sure.shape[1] // 4))
    return float(near_sure.mean() - far_sure[:, *middle.slices].mean())


def _spread(size: Size) -> Iterator[Box]:
    """Boxes that cover the picture evenly, however few are taken: the R2 sequence."""
    for index in range(8 * _SAMPLES if min(size) >= _SIDE else 0):
        top, left = (
            int((0.5 + index * step) % 1 * (length - _SIDE))
            for step, length in zip((0.5698403, 0.7548777), size, strict=True)
        )
        yield Box.of((_SIDE, _SIDE)).moved(top, left)


def _is_blank(image: Tensor) -> bool:
    """Half of it or more has one colour, as a margin has."""
    return bool((image.diff(dim=2).abs().amax(0) < 0.01).float().mean() > 0.5)
