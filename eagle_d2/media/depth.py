"""Samples of any depth as 8 bits. Files seldom say how many of their bits they use."""

import numpy as np

from eagle_d2.errors import InputError

_SENSOR_BITS = (8, 10, 12, 14, 16)
_BRIGHTEST = 99.9  # the percentile that must fit, as a few pixels may be hot or glare


def white_level(samples: np.ndarray, name: str) -> float:
    """The value that stands for white, judged by valid samples from all over one picture."""
    if samples.dtype == np.uint8 or not samples.size:
        return 255
    samples = samples.ravel()[:: max(samples.size // 1_000_000, 1) | 1]
    high = float(np.percentile(samples, _BRIGHTEST))
    if np.median(samples) < 0 or high > 65535:
        raise InputError(
            f"{name}: its values, from {samples.min():g} to {samples.max():g}, are not those of a "
            "picture. Scale them to 8 or 16 bits."
        )
    if samples.dtype.kind == "f":
        if high <= 2:  # reflectance passes 1 here and there
            return 1
    elif high and not (samples % np.int32(257)).any():  # 8 bits widened, however dark
        return 65535
    elif high and not (samples % np.int32(256)).any():
        return 255 * 256
    return next(2**bits - 1 for bits in _SENSOR_BITS if high < 2**bits)


def eight_bits(samples: np.ndarray, white: float) -> np.ndarray:
    if samples.dtype == np.uint8 and white == 255:
        return samples
    if samples.dtype.kind != "f" and white > 255:
        # Dropping the low bits undoes both a shift and a stretch.
        return (samples.clip(0) >> (int(white).bit_length() - 8)).clip(max=255).astype(np.uint8)
    scaled = np.nan_to_num(samples.astype(np.float32) * np.float32(255 / white))
    return scaled.clip(0, 255).round().astype(np.uint8)
