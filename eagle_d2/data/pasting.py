"""Pasting labelled objects into training crops, shrunk to the size that they have from the air."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from detectron2.config import CfgNode

from eagle_d2.classes import ClassSet, find_name
from eagle_d2.media import read_image
from eagle_d2.spacing import evenly_spaced

from .frame import Frame
from .run_classes import trained_classes

_SEARCHED_FRAMES = 400
_TILT = 20  # degrees either way


@dataclass(frozen=True)
class Pasting:
    class_index: int
    onto: tuple[int, ...]  # the classes on which an object may stand
    heights: tuple[int, int]  # the range, in pixels of the crop
    count: int  # the most in one crop

    @classmethod
    def from_config(cls, cfg: CfgNode) -> "Pasting | None":
        """None if the run has no labels of such a class."""
        options, classes = cfg.INPUT.PASTE, trained_classes(cfg)
        if find_name(options.CLASS, classes.labelled) is None:
            return None
        onto = tuple(classes.indices_of(options.ONTO))
        heights = (min(options.HEIGHTS), max(options.HEIGHTS))
        return cls(classes.index_of(options.CLASS), onto, heights, options.COUNT)

    def cut_out(self, frames: Sequence[Frame], classes: ClassSet) -> list[np.ndarray]:
        """(h, w, 4) float32 RGBA from 0 to 255, black where clear, of the largest height."""
        objects: list[np.ndarray] = []
        distinct = list({frame.image: frame for frame in frames}.values())
        for frame in evenly_spaced(distinct, _SEARCHED_FRAMES):
            labels = frame.read_labels(classes)
            if labels is None or self.class_index not in labels:
                continue
            image = read_image(frame.image)
            _, regions, boxes, _ = cv2.connectedComponentsWithStats(
                (labels == self.class_index).astype(np.uint8)
            )
            for region, (left, top, width, height, area) in enumerate(boxes[1:], 1):
                # Tiny, thin and hollow regions are parts of hidden objects.
                if (
                    height >= self.heights[1]
                    and area > 0.35 * width * height
                    and height < 4 * width
                ):
                    box = np.s_[top : top + height, left : left + width]
                    pixels = np.dstack([image[box], np.full((height, width), 255, np.float32)])
                    pixels *= (regions[box] == region)[..., None]
                    objects.append(_to_height(pixels, self.heights[1]))
        return objects

    def __call__(
        self,
        image: np.ndarray,
        labels: np.ndarray,
        objects: Sequence[np.ndarray],
        random: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        places = np.argwhere(np.isin(labels, self.onto))
        if not (len(places) and objects):
            return image, labels
        canvas, labels = image.astype(np.float32), labels.copy()
        for place in random.choice(places, random.integers(self.count + 1)):
            height = round(np.exp(random.uniform(*np.log(self.heights))))
            pixels = _to_height(objects[int(random.integers(len(objects)))], height)
            centre = (pixels.shape[1] / 2, pixels.shape[0] / 2)
            matrix = cv2.getRotationMatrix2D(centre, random.uniform(-_TILT, _TILT), 1)
            matrix[:, 2] += place[::-1] - centre
            layer = cv2.warpAffine(pixels, matrix, labels.shape[::-1])
            # Drone frames are enlarged before the network sees them, which blurs them.
            layer = cv2.GaussianBlur(layer, (0, 0), random.uniform(0.6, 1.4))
            cover = layer[..., 3] / 255
            canvas = canvas * (1 - cover[..., None]) + layer[..., :3] * random.uniform(0.8, 2)
            labels[cover > 0.05] = self.class_index  # with its blurred rim
        return canvas.clip(0, 255).astype(np.uint8), labels


def _to_height(pixels: np.ndarray, height: int) -> np.ndarray:
    width = max(round(pixels.shape[1] * height / pixels.shape[0]), 1)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
