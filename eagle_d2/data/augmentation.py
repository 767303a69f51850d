"""The random resize, crop, rotation, flip and colour change of training frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from eagle_d2.classes import IGNORE

PADDING_COLOUR = (124, 116, 104)  # ImageNet's mean, which most backbones map to zero


@dataclass(frozen=True)
class RandomCrop:
    size: tuple[int, int]  # height, width
    short_edge: tuple[int, int]  # the frame is first scaled to a short edge drawn from this range
    flip: bool = True
    colour_jitter: float = 0
    rotation: float = 0  # the largest, in degrees either way
    rotation_share: float = 1
    other_camera_share: float = 0

    def __call__(
        self, image: np.ndarray, labels: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A frame smaller than the crop is padded, and its padding labelled as ignored."""
        scale = random.uniform(*self.short_edge) / min(labels.shape)
        # The window is cut before scaling, so a 4K frame is never resized whole.
        (rows, to_rows), (columns, to_columns) = (
            _window(length, crop, scale, random)
            for length, crop in zip(labels.shape, self.size, strict=True)
        )
        size = (to_columns.stop - to_columns.start, to_rows.stop - to_rows.start)
        pixels = self._jitter(resize(image[rows, columns], size), random)
        if self.other_camera_share and random.random() < self.other_camera_share:
            pixels = _through_other_camera(pixels, random)
        below, right = self.size[0] - to_rows.stop, self.size[1] - to_columns.stop
        margins = (to_rows.start, below, to_columns.start, right)
        image_crop = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT, value=PADDING_COLOUR)
        label_crop = np.full(self.size, IGNORE, labels.dtype)
        label_crop[to_rows, to_columns] = cv2.resize(
            labels[rows, columns], size, interpolation=cv2.INTER_NEAREST_EXACT
        )
        if self.rotation and (self.rotation_share == 1 or random.random() < self.rotation_share):
            angle = random.uniform(-self.rotation, self.rotation)
            image_crop = _rotate(image_crop, angle, cv2.INTER_LINEAR)
            label_crop = _rotate(label_crop, angle, cv2.INTER_NEAREST)
        if self.flip and random.random() < 0.5:
            return image_crop[:, ::-1], label_crop[:, ::-1]
        return image_crop, label_crop

    def _jitter(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if not self.colour_jitter:
            return image
        brightness, contrast, saturation = 1 + self.colour_jitter * random.uniform(-1, 1, 3)
        mixing = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
        offset = np.full((3, 1), brightness * (1 - contrast) * np.mean(cv2.mean(image)[:3]))
        return cv2.transform(image, np.hstack([mixing, offset]))


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """To (width, height), without aliasing."""
    shrinks = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def _through_other_camera(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With another tone curve and white balance, and at times with haze or out of focus."""
    gamma, gains = np.exp(random.uniform(-0.35, 0.35)), np.exp(random.uniform(-0.12, 0.12, 3))
    haze = max(random.uniform(-0.3, 0.3), 0)
    curves = np.linspace(0, 1, 256)[:, None] ** gamma * gains * (1 - haze) + 0.8 * haze
    image = cv2.LUT(image, (255 * curves[None].clip(0, 1)).round().astype(np.uint8))
    blur = random.uniform(-1.2, 1.2)
    return cv2.GaussianBlur(image, (0, 0), blur) if blur > 0.4 else image


def _rotate(pixels: np.ndarray, angle: float, interpolation: int) -> np.ndarray:
    """The corners are filled by reflection, which keeps their labels true."""
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
    return cv2.warpAffine(
        pixels, matrix, (width, height), flags=interpolation, borderMode=cv2.BORDER_REFLECT_101
    )


def _window(
    length: int, crop: int, scale: float, random: np.random.Generator
) -> tuple[slice, slice]:
    """Along one axis: the part of the frame to take, and the part of the crop that it fills."""
    filled = int(np.clip(round(length * scale), 1, crop))
    taken = int(np.clip(round(filled / scale), 1, length))
    start = int(random.integers(length - taken + 1))
    offset = int(random.integers(crop - filled + 1))
    return slice(start, start + taken), slice(offset, offset + filled)
