"""Tensor exchange between training processes. With one process, each call is the identity."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from detectron2.utils import comm
from torch import Tensor


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(comm.get_world_size())]
        dist.all_gather(parts, rows)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # Every process's loss depends on these rows; DDP later divides by the process count.
        total = gradient.contiguous().clone()
        dist.all_reduce(total)
        return total.chunk(comm.get_world_size())[comm.get_rank()]


def gather_rows(rows: Tensor) -> Tensor:
    """The rows of all processes, in rank order. Differentiable."""
    return _Gather.apply(rows.contiguous()) if comm.get_world_size() > 1 else rows


def sum_over_processes(value: Tensor) -> Tensor:
    """Differentiable."""
    return gather_rows(value[None]).sum(0)


def mean_over_processes(value: Tensor) -> Tensor:
    return gather_rows(value.detach()[None]).mean(0)


def computed_once(compute: Callable[[], Any]) -> Any:
    """Run `compute` in the main process and hand its picklable result to all."""
    result = [compute() if comm.is_main_process() else None]
    if comm.get_world_size() > 1:
        dist.broadcast_object_list(result)
    return result[0]
