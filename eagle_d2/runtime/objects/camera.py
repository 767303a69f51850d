"""How the scene as a whole moves from one frame to the next, whatever drives through it."""

import cv2
import numpy as np

from ..outputs.result import fitted, shrunk_picture

_EDGE = 480  # pixels; frames are compared at this size
_GRID = (12, 20)  # of the points that are followed
_FEWEST_POINTS = 12


class CameraMotion:
    def __init__(self) -> None:
        self._grey = np.zeros((0, 0), np.uint8)

    def to(self, image: np.ndarray) -> np.ndarray:
        """The (3, 3) homography of (x, y) from the last frame. With too little to go by, none."""
        height, width = image.shape[:2]
        small = shrunk_picture(image, fitted((height, width), _EDGE))
        last, self._grey = self._grey, cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        if last.shape != self._grey.shape:
            return np.eye(3)
        rows, columns = (np.indices(_GRID).reshape(2, -1) + 0.5) / np.reshape(_GRID, (2, 1))
        starts = (np.stack([columns, rows], 1) * last.shape[::-1]).astype(np.float32)
        ends, found, _ = cv2.calcOpticalFlowPyrLK(last, self._grey, starts, starts.copy())
        found = found.ravel() > 0
        if found.sum() < _FEWEST_POINTS:
            return np.eye(3)
        factor = np.divide((width, height), last.shape[::-1])
        pairs = starts[found] * factor, ends[found] * factor
        homography, fits = cv2.findHomography(*pairs, cv2.RANSAC, float(factor[0]))
        return np.eye(3) if homography is None or fits.sum() < _FEWEST_POINTS else homography
