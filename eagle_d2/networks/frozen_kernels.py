"""Faster kernels for a frozen transformer in bfloat16 on a CPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .precision import autocast_dtype

_MOST_TOKENS = 1500  # past this, the attention matrix outgrows the processor's caches
_packed_weights = WeakIdKeyDictionary()


def frozen_kernels(device: torch.device) -> AbstractContextManager[Any]:
    """Within it, no gradient may flow through linear layers."""
    faster = device.type == "cpu" and autocast_dtype(device) == torch.bfloat16
    return FrozenKernels() if faster else nullcontext()


class FrozenKernels(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _FASTER.get(function, function)(*args, **kwargs or {})


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Autocast would convert the weight, and oneDNN reorder it, on every call."""
    if not isinstance(weight, nn.Parameter) or weight.is_inference():
        return F.linear(input, weight, bias)
    version, packed = _packed_weights.get(weight, (None, None))
    if version != weight._version:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16(), 1024)
        _packed_weights[weight] = weight._version, packed
    bias = None if bias is None else bias.bfloat16()
    return torch.ops.mkldnn._linear_pointwise(input.bfloat16(), packed, bias, "none", [], "")


def _attention(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
    """The fused kernel runs no faster in bfloat16 than in float32, but matrix products do."""
    plain = not any(isinstance(option, Tensor) or option for option in options.values())
    if not plain or key.shape[-2] > _MOST_TOKENS:
        return F.scaled_dot_product_attention(query, key, value, **options)
    return ((query * query.shape[-1] ** -0.5) @ key.mT).softmax(-1) @ value


_FASTER: dict[Any, Any] = {F.linear: _linear, F.scaled_dot_product_attention: _attention}
