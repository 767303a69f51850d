"""A run's batches by step number."""

from collections.abc import Generator

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm

from eagle_d2.data import Batch, CropStream
from eagle_d2.errors import InputError


class Feed:
    """Its workers start when a batch is first asked for, and again after a gap or a `close`."""

    def __init__(self, stream: CropStream, batch_size: int, device: torch.device) -> None:
        self.stream, self.batch_size, self.device = stream, batch_size, device
        self._batches: Generator[Batch] | None = None
        self._next_step = 0

    def batch(self, step: int) -> Batch:
        if self._batches is None or step != self._next_step:
            self.close()
            self._batches = self.stream.batches(self.batch_size, step, outlast_signals=True)
        self._next_step = step + 1
        return next(self._batches).to(self.device)

    def close(self) -> None:
        if self._batches is not None:
            self._batches.close()
        self._batches = None


class Feeds:
    """The source's and, in a run that adapts, the target's."""

    def __init__(self, cfg: CfgNode, device: torch.device, adapts: bool) -> None:
        size = cfg.SOLVER.IMS_PER_BATCH
        if size % comm.get_world_size():
            raise InputError(
                f"SOLVER.IMS_PER_BATCH is {size}, which {comm.get_world_size()} processes cannot "
                "share equally."
            )
        self.source = Feed(CropStream.source(cfg), size, device)
        self.target = Feed(CropStream.target(cfg), size, device) if adapts else None
        self._all = [feed for feed in (self.source, self.target) if feed is not None]

    @property
    def streams(self) -> list[CropStream]:
        return [feed.stream for feed in self._all]

    def close(self) -> None:
        for feed in self._all:
            feed.close()
