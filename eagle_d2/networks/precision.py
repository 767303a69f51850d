"""Mixed precision, decided from the hardware."""

import torch


def fast_dtype(device: torch.device) -> torch.dtype:
    """The 16-bit type that this device multiplies natively, else float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    # Emulated bfloat16 is slower than float32.
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast_dtype(device: torch.device) -> torch.dtype:
    """The type in which matrices are being multiplied."""
    enabled = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if enabled else torch.float32


def autocast(device: torch.device, dtype: torch.dtype = torch.float32) -> torch.autocast:
    """Run in `dtype`. With float32, this also switches an enclosing autocast off."""
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype)
