"""Decoding a JPEG so that damage shows. Pillow would paint over it in silence."""

import re

import numpy as np
import simplejpeg

_END = b"\xff\xd9"
# libjpeg's warnings that mean lost pixels. Sound cameras leave a few stray bytes too.
_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST|\d\d extraneous .* 0xd\w", re.I)
_BLANK = bytes(2048)
# A progressive file's scan of fine detail, up to the next marker.
_DETAIL_SCAN = re.compile(rb"\xff\xda\0\x08\x01..[^\0](?:[^\xff]++|\xff[\0\xd0-\xd7])*+", re.S)


def decode_jpeg(data: bytes) -> np.ndarray | None:
    """(H, W, 3) RGB, or None for an oddity that is no damage and is left to Pillow."""
    if _has_blank_scan(data):
        raise ValueError("it is damaged: a part of it is blank")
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


def _has_blank_scan(data: bytes) -> bool:
    """Zeros are valid in such a scan, so libjpeg may not notice. No encoder writes that many."""
    return _BLANK in data and any(
        _BLANK in scan.rstrip(b"\0") for scan in _DETAIL_SCAN.findall(data)
    )
