"""Pasting labelled objects into training crops, shrunk to the size that they have from the air."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from detectron2.config import CfgNode

from eagle_d2.classes import ClassSet, find_name
from eagle_d2.media import read_image
from eagle_d2.spacing import evenly_spaced

from .catalog import get_dataset
from .frame import Frame
from .run_classes import trained_classes

_SEARCHED_FRAMES = 400
_TILT = 20  # degrees either way
_RIM = 7  # pixels, as far as blurring can spread an object


@dataclass(frozen=True)
class Pasting:
    class_index: int
    onto: tuple[int, ...]  # the classes on which an object may stand
    heights: tuple[int, int]  # the range, in pixels of the crop
    count: int  # the most in one crop
    restyled_share: float = 0

    @classmethod
    def from_config(cls, cfg: CfgNode) -> Pasting | None:
        """None if the run has no labels of such a class."""
        options, classes = cfg.INPUT.PASTE, trained_classes(cfg)
        if find_name(options.CLASS, classes.labelled) is None:
            return None
        onto = tuple(classes.indices_of(options.ONTO))
        heights = (min(options.HEIGHTS), max(options.HEIGHTS))
        index = classes.index_of(options.CLASS)
        return cls(index, onto, heights, options.COUNT, options.RESTYLED_SHARE)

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
        places = np.flatnonzero(np.isin(np.arange(256), self.onto).take(labels))
        if not (len(places) and objects):
            return image, labels
        image, labels = image.copy(), labels.copy()
        for place in random.choice(places, random.integers(self.count + 1)):
            height = round(np.exp(random.uniform(*np.log(self.heights))))
            pixels = objects[int(random.integers(len(objects)))]
            is_alone = pixels.shape[0] > 1.8 * pixels.shape[1]  # a group is wider
            restyles = self.restyled_share and is_alone and random.random() < self.restyled_share
            pixels = _to_height(_restyled(pixels, random) if restyles else pixels, height)
            row, column = divmod(int(place), labels.shape[1])
            reach = math.ceil(math.hypot(*pixels.shape[:2]) * (1.5 if restyles else 0.5)) + _RIM
            top, left = max(row - reach, 0), max(column - reach, 0)
            window = np.s_[top : row + reach, left : column + reach]
            size, middle = labels[window].shape[::-1], (column - left, row - top)
            if restyles and random.random() < 0.5:
                feet = (middle[0], middle[1] + height / 2)
                shadow = _placed(pixels[..., 3:], 1, feet, random.uniform(40, 320), size) / 255
                image[window] = image[window] * (1 - random.uniform(0.3, 0.7) * shadow[..., None])
            layer = _placed(pixels, 0.5, middle, random.uniform(-_TILT, _TILT), size)
            # Drone frames are enlarged before the network sees them, which blurs them.
            layer = cv2.GaussianBlur(layer, (0, 0), random.uniform(0.6, 1.4))
            cover = layer[..., 3:] / 255
            mixed = image[window] * (1 - cover) + layer[..., :3] * random.uniform(0.8, 2)
            image[window] = mixed.clip(0, 255)
            labels[window][cover[..., 0] > 0.05] = self.class_index  # with its blurred rim
        return image, labels


def lending_frames(cfg: CfgNode) -> list[Frame]:
    """Those of INPUT.PASTE.FROM."""
    sets = map(get_dataset, cfg.INPUT.PASTE.FROM)
    return [frame for dataset in sets for frame in dataset.frames(labelled=True)]


def _placed(
    pixels: np.ndarray, down: float, at: tuple[float, float], angle: float, size: tuple[int, ...]
) -> np.ndarray:
    """On an empty layer of (width, height), turned about the point that far down its middle."""
    pivot = (pixels.shape[1] / 2, pixels.shape[0] * down)
    matrix = cv2.getRotationMatrix2D(pivot, angle, 1)
    matrix[:, 2] += np.subtract(at, pivot)
    return cv2.warpAffine(pixels, matrix, size)


def _restyled(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """People in street frames are mostly dark, and seen at their full height."""
    pixels, (height, width) = pixels.copy(), pixels.shape[:2]
    collar, waist, hem = (round(height * share) for share in (0.17, 0.52, random.uniform(0.7, 1)))
    for part, brightest in ((pixels[collar:waist], 150), (pixels[waist:hem], 80)):
        vividness = random.random() ** 2
        colour = brightest * (vividness * random.random(3) + (1 - vividness) * random.random())
        part[..., :3] = part[..., :3] / 2 + colour * part[..., 3:] / 255
    return cv2.resize(pixels, (round(width * random.uniform(1, 1.5)), height))


def _to_height(pixels: np.ndarray, height: int) -> np.ndarray:
    width = max(round(pixels.shape[1] * height / pixels.shape[0]), 1)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
