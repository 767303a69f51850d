"""Samples of any depth as 8 bits. Files seldom say which value stands for white."""

import numpy as np

from eagle_d2.errors import InputError

_BRIGHTEST = 99.9  # the percentile that must fit, as a few pixels may be hot or glare
_USUAL_WHITES = (1, 255, 1023, 4095, 16383)
_FILLED = 0.7  # of a usual range, that the brightest values of a daylight picture reach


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
    if high > 16383:
        return 65535
    # Eight bits that were widened are known by their steps, however dark they are.
    for step, white in ((257, 65535), (256, 65535), (64, 16383), (16, 4095), (4, 1023), (1, 255)):
        if 8 * step <= high <= white and not (samples % np.int32(step)).any():
            return white
    return next((white for white in _USUAL_WHITES if _FILLED * white <= high <= white), high or 1)


def eight_bits(samples: np.ndarray, white: float) -> np.ndarray:
    if samples.dtype == np.uint8 and white == 255:
        return samples
    if white > 255 and np.log2(white + 1).is_integer():
        # Dropping the low bits undoes both a shift and a stretch.
        scaled = samples * np.float32(256 / (white + 1))
    else:
        scaled = samples * np.float32(255 / white) + np.float32(0.5)
    return np.nan_to_num(scaled, copy=False).clip(0, 255).astype(np.uint8)
