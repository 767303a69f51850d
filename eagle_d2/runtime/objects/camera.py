"""How the scene as a whole moves from one frame to the next, whatever drives through it."""

import cv2
import numpy as np

from ..video.motion import places

_SPACING = 8  # pixels of the flow, between those that are used
_TOLERANCE = 0.5  # pixels of the flow


def camera_motion(flow: np.ndarray | None, image: np.ndarray) -> np.ndarray | None:
    """The (3, 3) homography of (x, y) from the frame before, to which the coarse flow leads.

    After a cut there is neither.
    """
    if flow is None:
        return None
    zoom = np.divide(image.shape[:2], flow.shape[:2])[::-1]
    grid = np.s_[_SPACING // 2 :: _SPACING, _SPACING // 2 :: _SPACING]
    now = places(flow.shape[:2])[grid]
    starts, ends = ((points.reshape(-1, 2) + 0.5) * zoom for points in (now + flow[grid], now))
    homography = cv2.findHomography(starts, ends, cv2.RANSAC, _TOLERANCE * zoom[0])[0]
    return np.eye(3) if homography is None else homography
