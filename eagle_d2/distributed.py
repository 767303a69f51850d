"""Tensor exchange between training processes. With one process, each call is the identity."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def process_count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(process_count())]
        dist.all_gather(parts, rows)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # Every process's loss depends on these rows; DDP later divides by the process count.
        total = gradient.contiguous().clone()
        dist.all_reduce(total)
        return total.chunk(process_count())[dist.get_rank()]


def gather_rows(rows: Tensor) -> Tensor:
    """The rows of all processes, in rank order. Differentiable."""
    return _Gather.apply(rows.contiguous()) if process_count() > 1 else rows


def sum_over_processes(value: Tensor) -> Tensor:
    """Differentiable."""
    return gather_rows(value[None]).sum(0)


def mean_over_processes(value: Tensor) -> Tensor:
    return gather_rows(value.detach()[None]).mean(0)


def union_over_processes(words: Iterable[str]) -> list[str]:
    """Sorted."""
    parts: list[Any] = [set(words)] * process_count()
    if len(parts) > 1:
        dist.all_gather_object(parts, parts[0])
    return sorted(set().union(*parts))


def computed_once(compute: Callable[[], Any]) -> Any:
    """Run `compute` in the main process and hand its picklable result to all."""
    result = [compute() if process_count() == 1 or dist.get_rank() == 0 else None]
    if process_count() > 1:
        dist.broadcast_object_list(result)
    return result[0]
