"""Telling apart the things in one connected part, by its shape and its confidence.

A part is (h, w) uint8: its confidence, with 0 outside it and all round the edge. Each function
gives (h, w) numbers from 1, with 0 outside. All constants are ratios, so they suit any resolution,
and any model however sure it is.
"""

import cv2
import numpy as np
from scipy import ndimage

_SURER_SHARES = (0.2, 0.4, 0.6)  # quantiles of a part's confidence
_NECK = 2 / 3  # of a thing's depth; a thinner link to another does not join them
_THINNEST = 0.3  # of the deepest thing's depth; anything thinner is a spur of another
_LEVELS_PER_NECK = 4
_PERSON_SPREAD = 30  # the least area of each person in a group, in squared mean depths
_UPRIGHT = 1.75  # the height of a standing person, in widths


def split_at_necks(part: np.ndarray) -> np.ndarray:
    """A model is less sure between two cars than on them, so its surer pixels form a neck there."""
    depth = sum(_depths(part, _SURER_SHARES))
    assert isinstance(depth, np.ndarray)
    cores, count, deepest = np.zeros(part.shape, np.int32), 0, float(depth.max())
    height = deepest
    while height >= _THINNEST * deepest:
        # An island that stands that high above the water, and holds no core yet, is a new one.
        islands = cv2.connectedComponents((depth >= _NECK * height).view(np.uint8))[1]
        for island in set(islands[depth >= height].tolist()) - set(islands[cores > 0].tolist()):
            count += 1
            cores[islands == island] = count
        height *= _NECK ** (1 / _LEVELS_PER_NECK)
    if count == 1:
        return part.clip(max=1)
    nearest = ndimage.distance_transform_edt(cores == 0, None, False, True)
    return cores[*nearest] * (part > 0)


def split_group(part: np.ndarray, usual_area: float) -> np.ndarray:
    """People overlap, so no neck parts them. The part is cut into upright shares of like size.

    It must be both larger and more spread out than one person, so a near one stays whole.
    """
    inside = part > 0
    (depth,) = _depths(part, _SURER_SHARES[1:2])
    spread = np.count_nonzero(depth) / depth[depth > 0].mean() ** 2
    most = round(spread / _PERSON_SPREAD)
    count = min(round(inside.sum() / usual_area), most)
    height, width = inside[1:-1, 1:-1].shape
    # One person who strides is as spread out as two who stand.
    if count < 2 or (most == 2 and height >= _UPRIGHT * width):
        return part.clip(max=1)
    points = (np.argwhere(inside) / (_UPRIGHT, 1)).astype(np.float32)
    # k-means starts from even slices across the longest axis, so it takes no random numbers.
    along = points @ np.linalg.eigh(np.cov(points.T))[1][:, -1]
    slices = np.empty((len(points), 1), np.int32)
    slices[along.argsort(kind="stable"), 0] = np.arange(len(points)) * count // len(points)
    until = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 30, 0.1)
    shares = cv2.kmeans(points, count, slices, until, 1, cv2.KMEANS_USE_INITIAL_LABELS)[1]
    numbers = np.zeros(part.shape, np.int32)
    numbers[inside] = shares.ravel() + 1
    return numbers


def _depths(part: np.ndarray, quantiles: tuple[float, ...]) -> list[np.ndarray]:
    """For each quantile of the confidence, (h, w) distances to the nearest less sure pixel."""
    levels = np.sort(part[part > 0], kind="stable")
    return [
        cv2.distanceTransform((part >= levels[int(q * len(levels))]).view(np.uint8), cv2.DIST_L2, 5)
        for q in quantiles
    ]
