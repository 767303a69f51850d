"""Batch norms that follow their batch, which may be spread over several processes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from eagle_d2.distributed import gather_rows, process_count

_KINDS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


def live_batch_norms(network: nn.Module) -> list[str]:
    """The names of those that take the batch's own statistics, in the network's present mode."""
    modules = network.named_modules()
    return [name for name, module in modules if isinstance(module, _KINDS) and module.training]


def whole_batch_statistics(network: nn.Module) -> AbstractContextManager[Any]:
    """Within it, live batch norms see the images of all processes, which must all enter it."""
    return _Synchronised() if process_count() > 1 and live_batch_norms(network) else nullcontext()


class _Synchronised(TorchFunctionMode):
    """torch's SyncBatchNorm needs a GPU, and would drop the activation of timm's subclasses."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (_batch_norm if function is F.batch_norm else function)(*args, **kwargs or {})


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if not training:
        return F.batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    features = input.float().movedim(1, -1)  # (..., C)
    variance, mean = torch.var_mean(features, tuple(range(input.ndim - 1)), correction=0)
    own = torch.stack([torch.full_like(mean, input.numel() // len(mean)), mean, variance])
    counts, means, variances = gather_rows(own[None]).unbind(1)  # each (processes, C)
    count = counts.detach().sum(0)
    shares = counts.detach() / count
    mean = (shares * means).sum(0)
    variance = (shares * (variances + (means - mean).square())).sum(0)
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    return torch.addcmul(shift, features, scale).movedim(-1, 1).to(input.dtype)
