"""A GPU that is not there: tensors compute on the CPU, but claim to be on `cuda:0`.

Unlike meta tensors they have values, so steps that depend on the data run too. A call fails where
CUDA's would, on mixed devices or on `.numpy()`, and also on float64, which Apple's GPU lacks.
Kernels, autocast and what autograd does by itself are not checked.
"""

import threading
import warnings
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from eagle_d2.networks.feature_cache import held_on
from eagle_d2.runtime import probing
from eagle_d2.runtime.passes import passes_on

GPU = torch.device("cuda", 0)
_CLAIMS = {"device": GPU, "is_cuda": True, "is_cpu": False}
# They take only a shape or values from the other tensor, or compare it.
_ACROSS_DEVICES = {"copy_", "view_as", "expand_as", "_has_compatible_shallow_copy_type", "__set__"}
# Elsewhere, a CPU tensor with no dimensions counts as a number.
_WITHOUT_NUMBERS = {"cat", "stack"}


class DeviceError(AssertionError):
    pass


def is_on_gpu(tensor):
    """The mark is on the storage, so views and `.data` share it."""
    return hasattr(tensor.untyped_storage(), "on_gpu")


def _tensors(*nested):
    found = []
    for part in nested:
        if isinstance(part, Tensor):
            found.append(part)
        elif isinstance(part, list | tuple):
            found += _tensors(*part)
    return found


def _marked(result):
    for tensor in _tensors(result):
        if tensor.dtype == torch.float64:
            raise DeviceError("float64 on the GPU")
        tensor.untyped_storage().on_gpu = True
    return result


class _Pretence(TorchFunctionMode):
    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name in ("_parse_to", "untyped_storage"):
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        tensors = _tensors(*args, *kwargs.values())
        on_gpu = any(map(is_on_gpu, tensors))
        if on_gpu and name == "__get__" and function.__self__.__name__ in _CLAIMS:
            return _CLAIMS[function.__self__.__name__]
        if on_gpu and name in ("numpy", "__array__"):
            raise DeviceError("NumPy cannot read a tensor on the GPU")
        if on_gpu and name not in _ACROSS_DEVICES:
            _check_together(name, args, tensors)
        if kwargs.get("device") is not None:
            on_gpu, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
        elif name in ("tensor", "copy_", "view_as", "expand_as"):
            on_gpu = name != "tensor" and is_on_gpu(args[0])
        if on_gpu and kwargs.get("generator") is not None:
            raise DeviceError(f"{name} got a generator of the CPU")
        self.calls[name, on_gpu] += 1
        result = function(*args, **kwargs)
        if name == "as_tensor" and result is args[0] and on_gpu != is_on_gpu(result):
            result = result.clone()
        return _marked(result) if on_gpu else result

    def _moved(self, name, tensor, *args, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (GPU if is_on_gpu(args[0]) else "cpu", args[0].dtype)
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(
            *args or [name] * (name != "to"), **kwargs
        )
        on_gpu = is_on_gpu(tensor) if device is None else device.type == "cuda"
        if moves := on_gpu != is_on_gpu(tensor):
            self.calls["bytes moved", on_gpu] += tensor.nbytes
        layout = layout or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy or moves, memory_format=layout)
        return _marked(result) if on_gpu else result


def _check_together(name, args, tensors):
    if name in ("__getitem__", "__setitem__") and is_on_gpu(args[0]):
        # Indices may be on the CPU, and a slice is assigned by copying.
        tensors = _tensors(args[2:]) if _tensors(args[1]) else []
    changes_first = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    for tensor in tensors:
        is_number = name not in _WITHOUT_NUMBERS and not (changes_first and tensor is args[0])
        if not is_on_gpu(tensor) and not (tensor.ndim == 0 and is_number):
            raise DeviceError(f"{name} got a tensor of {tuple(tensor.shape)} that is on the CPU")


@contextmanager
def pretended_gpu(memory=16 * 2**30):
    """Gives the count of each call, by its name and whether its result is on the GPU."""
    calls, run = Counter(), threading.Thread.run

    def run_pretending(thread):
        with _Pretence(calls):
            run(thread)

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*CUDA is not available")
        patch.setattr(threading.Thread, "run", run_pretending)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
        patch.setattr(
            torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=memory)
        )
        try:
            with _Pretence(calls):
                yield calls
        finally:
            for cached in (held_on, passes_on, probing._judge):
                cached.cache_clear()
