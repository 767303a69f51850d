"""A frozen network's maps on disk, so that each crop passes through it once, for all runs."""

import hashlib
from collections.abc import Callable

import torch
from torch import Tensor, nn

from eagle_d2.storage import cached_tensors, checksum

from .precision import autocast_dtype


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

        def one(image: Tensor) -> list[Tensor]:
            # Alone, as the rest of a batch could change the rounding, and so a resumed run.
            def channels_last() -> dict[str, Tensor]:
                maps = enumerate(compute(image[None]))
                return {str(index): level[0].permute(1, 2, 0) for index, level in maps}

            pixels = hashlib.sha256(image.contiguous().cpu().numpy().data).hexdigest()
            stored = cached_tensors("features", (setting, image.shape, pixels), channels_last)
            return [stored[str(index)] for index in range(len(stored))]

        levels = zip(*map(one, images), strict=True)
        return [torch.stack(level).to(device).permute(0, 3, 1, 2) for level in levels]
