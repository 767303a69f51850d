"""A frozen network's maps on disk, so that each crop passes through it once, for all runs.

A GPU also keeps them in its own memory, as far as a share of that goes.
"""

import functools
import hashlib
from collections.abc import Callable

import torch
from torch import Tensor, nn

from eagle_d2.storage import cached_tensors, checksum, digest

from .devices import own_memory
from .precision import autocast_dtype

_SHARE_OF_MEMORY = 0.25


class _Held:
    """The maps that one device holds. None is dropped for a newer one, as crops recur in turn."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._room = device, _SHARE_OF_MEMORY * own_memory(device)
        self._maps: dict[str, list[Tensor]] = {}

    def get(self, key: object, compute: Callable[[], dict[str, Tensor]]) -> list[Tensor]:
        if (maps := self._maps.get(name := digest(key))) is None:
            stored = cached_tensors("features", key, compute)
            maps = [stored[str(index)].to(self._device) for index in range(len(stored))]
            if (size := sum(level.nbytes for level in maps)) <= self._room:
                self._maps[name], self._room = maps, self._room - size
        return maps


held_on = functools.cache(_Held)  # one for all networks, so also for a teacher and its student


class FeatureCache:
    """Keyed by the pixels and the weights themselves, so an entry cannot go stale."""

    def __init__(self, network: object) -> None:
        self._network = network
        self._weights: tuple[list[int], str] = ([], "")

    def maps(
        self, images: Tensor, compute: Callable[[Tensor], list[Tensor]], model: nn.Module
    ) -> list[Tensor]:
        # Loading weights raises their version counters; summing them anew each step is too slow.
        versions = [parameter._version for parameter in model.parameters()]
        if versions != self._weights[0]:
            self._weights = versions, checksum(model.state_dict())
        device = images.device
        setting = (self._network, self._weights[1], device.type, autocast_dtype(device))

        def one(image: Tensor, on_host: Tensor) -> list[Tensor]:
            # Alone, as the rest of a batch could change the rounding, and so a resumed run.
            def channels_last() -> dict[str, Tensor]:
                maps = enumerate(compute(image[None]))
                return {str(index): level[0].permute(1, 2, 0) for index, level in maps}

            pixels = hashlib.sha256(on_host.contiguous().numpy().data).hexdigest()
            return held_on(device).get((setting, image.shape, pixels), channels_last)

        levels = zip(*map(one, images, images.cpu()), strict=True)
        return [torch.stack(level).permute(0, 3, 1, 2) for level in levels]
