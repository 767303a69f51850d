"""How each frame has moved since the one before, and whether it follows a cut.

A flow is (h, w, 2) float32: for each pixel, the x and y that lead to its place in another frame.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from eagle_d2.media.box import Size
from eagle_d2.media.video import VideoFrame

_DETAIL_PIXELS, _FLOW_PIXELS = 960 * 540, 240 * 135
_LEAST_SIDE = 32  # the optical flow needs room for its patches
_PATCH_STRIDE = 6  # twice as quick as the preset's 4
_UNLIKE = 24  # of 255: colours that differ by more show different things
_CUT_SHARE = 0.4  # of unlike pixels
_CUT_LIKENESS = 0.5  # of the two frames' textures
_NOISE = 2  # of 255: a texture that is fainter tells nothing


class Moved(NamedTuple):
    frame: VideoFrame
    detail: np.ndarray  # (h, w, 4) uint8: the frame, shrunk if it is large
    flow: np.ndarray | None  # coarse, to the frame before; None at the start and after a cut
    novelty: float  # the share of its pixels that the frame before does not explain


def with_motion(frames: Iterable[VideoFrame]) -> Iterator[Moved]:
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(0)
    finder.setPatchStride(_PATCH_STRIDE)
    last, last_shape = np.zeros(0, np.uint8), ()
    for frame in frames:
        # OpenCV moves four channels in less than half the time of three.
        detail = cv2.cvtColor(_shrunk(frame.image, _DETAIL_PIXELS), cv2.COLOR_RGB2RGBA)
        coarse = _shrunk(detail, _FLOW_PIXELS)
        flow, novelty = None, 1.0
        if frame.image.shape == last_shape:
            flow = finder.calc(_grey(coarse), _grey(last), None)  # type: ignore[call-overload]
            sources = places(flow.shape[:2]) + flow
            expected = sampled(last, sources)
            unexplained = (difference(coarse, expected) > _UNLIKE) | outside(sources)
            novelty = np.count_nonzero(unexplained) / unexplained.size
            if novelty > _CUT_SHARE or _likeness(coarse, expected) < _CUT_LIKENESS:
                flow = None
        yield Moved(frame, detail, flow, novelty)
        last, last_shape = coarse, frame.image.shape


@functools.lru_cache(8)
def places(size: Size) -> np.ndarray:
    """(h, w, 2) float32: each pixel's own x and y."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size[::-1])))


def sampled(picture: np.ndarray, sources: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Its values at those x and y, or at its nearest edge."""
    return cv2.remap(picture, sources, None, how, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def outside(sources: np.ndarray) -> np.ndarray:
    """(h, w) bool: where they lead out of a frame of their own size."""
    return cv2.inRange(sources, np.full(2, -0.5), np.subtract(sources.shape[1::-1], 0.5)) == 0


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(h, w) uint8: the mean over the three colours."""
    return cv2.transform(cv2.absdiff(first, second), np.array([[1, 1, 1, 0]]) / 3)


def reversed_flow(flow: np.ndarray) -> np.ndarray:
    return -sampled(flow, places(flow.shape[:2]) - flow)


def chained(flows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Each flow leads to the frame of the one before. Each result leads to where the first does."""
    total = None
    for flow in flows:
        total = flow if total is None else flow + sampled(total, places(flow.shape[:2]) + flow)
        yield total


def sources_at(flow: np.ndarray, size: Size) -> np.ndarray:
    """(h, w, 2): the x and y to which the flow leads, where frames have that size."""
    stretch = np.diag(np.divide(size, flow.shape[:2])[::-1])
    return cv2.resize(cv2.transform(flow, stretch), size[::-1]) + places(size)


def _shrunk(image: np.ndarray, pixels: int) -> np.ndarray:
    factor = min((pixels / image[..., 0].size) ** 0.5, 1)
    height, width = (max(round(side * factor), _LEAST_SIDE) for side in image.shape[:2])
    # Halving is several times quicker than a mean over any other area.
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, (width, height))


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGBA2GRAY)


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """Near 1 for the same texture or for none, and near 0 for two scenes of the same colours."""
    greys = (_grey(image).astype(np.float32) for image in (first, second))
    one, other = (grey - cv2.blur(grey, (5, 5)) for grey in greys)
    shared, whole = 2 * (one * other).mean(), (one * one + other * other).mean()
    return float((shared + 2 * _NOISE**2) / (whole + 2 * _NOISE**2))
