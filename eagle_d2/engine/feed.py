"""A stream's batches by step number."""

from collections.abc import Iterator

import torch

from eagle_d2.data import Batch, CropStream


class Feed:
    """Its workers start when a batch is first asked for, and again after a gap or a `close`."""

    def __init__(self, stream: CropStream, batch_size: int, device: torch.device) -> None:
        self.stream, self.batch_size, self.device = stream, batch_size, device
        self._batches: Iterator[Batch] | None = None
        self._next_step = 0

    def batch(self, step: int) -> Batch:
        if self._batches is None or step != self._next_step:
            self._batches = self.stream.batches(self.batch_size, step)
        self._next_step = step + 1
        return next(self._batches).to(self.device)

    def close(self) -> None:
        self._batches = None
