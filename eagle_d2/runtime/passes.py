"""Running a network on as many tiles at once as suit the device."""

import functools
import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from eagle_d2.errors import InputError
from eagle_d2.networks.devices import own_memory

TileNetwork = Callable[[Tensor], Tensor]  # from tiles (B, 3, H, W) to probabilities (B, C, h, w)

_LEAST_PIXELS = 768 * 768  # a CPU gains nothing from more
_MOST_PIXELS = 8 * 1024 * 1024  # some CUDA kernels count a map's values in 32 bits
_BYTES_PER_PIXEL = 4096  # a first guess, with room for all else that the GPU holds


class Passes:
    """Of all networks on one device. Get it from `passes_on`."""

    def __init__(self, device: torch.device) -> None:
        self._pixels = min(max(own_memory(device) // _BYTES_PER_PIXEL, _LEAST_PIXELS), _MOST_PIXELS)
        self._turn = threading.Lock()  # a network's hooks and caches serve one call at a time

    def batch_size(self, tile_pixels: int) -> int:
        return max(self._pixels // tile_pixels, 1)

    def run(self, network: TileNetwork, tiles: Sequence[Tensor]) -> Tensor:
        """On tiles (3, H, W) of one size. A batch that does not fit is halved, for good."""
        height, width = tiles[0].shape[1:]
        count = self.batch_size(height * width)
        if len(tiles) > count:
            starts = range(0, len(tiles), count)
            return torch.cat([self.run(network, tiles[start : start + count]) for start in starts])
        try:
            with self._turn:
                return network(torch.stack(list(tiles))).contiguous()
        except torch.OutOfMemoryError:
            if len(tiles) == 1:
                raise InputError(
                    f"The GPU has too little free memory for a tile of {width}x{height}. Set a "
                    "smaller TEST.TILE_SIZE, or MODEL.DEVICE cpu."
                ) from None
            self._pixels = len(tiles) // 2 * height * width
        return self.run(network, tiles)  # only now, as the error held the failed pass's tensors


passes_on = functools.cache(Passes)
