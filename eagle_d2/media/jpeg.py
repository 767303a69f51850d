"""Decoding a JPEG so that damage shows. Pillow would paint over it in silence."""

import re

import numpy as np
import simplejpeg

_END = b"\xff\xd9"
# libjpeg's warnings that mean lost pixels. Sound cameras leave a few stray bytes too.
_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST|\d\d extraneous .* 0xd\w", re.I)


def decode_jpeg(data: bytes) -> np.ndarray | None:
    """(H, W, 3) RGB, or None for an oddity that is no damage and is left to Pillow."""
    try:
        return simplejpeg.decode_jpeg(data, "RGB")
    except ValueError as error:
        if not _DAMAGE.search(str(error)):
            return None
        try:  # padding, or a missing end marker, costs no pixel
            unpadded = data.rstrip(b"\0").removesuffix(_END).rstrip(b"\0")
            return simplejpeg.decode_jpeg(unpadded + _END, "RGB")
        except ValueError:
            raise ValueError(f"it is damaged: {error}") from None
