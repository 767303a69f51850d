"""An image and its label, as training and scoring read them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from eagle_d2.classes import ClassSet
from eagle_d2.errors import InputError
from eagle_d2.media import read_image

from .labels import LabelFormat

if TYPE_CHECKING:
    from eagle_d2.media.labels import PictureLabels


class Frame(NamedTuple):
    image: str
    label: str | None = None
    label_format: LabelFormat | None = None
    drawn: PictureLabels | None = None  # from a labelling tool; `label` is one of its files

    def read(self, classes: ClassSet) -> tuple[np.ndarray, np.ndarray | None]:
        """The image (H, W, 3) and, if there are any, its class indices (H, W)."""
        image = read_image(self.image)
        labels = self.read_labels(classes)
        if labels is not None and labels.shape != image.shape[:2]:
            raise InputError(
                f"{self.label}: the label is {labels.shape[1]}x{labels.shape[0]}, "
                f"but its image {self.image} is {image.shape[1]}x{image.shape[0]}"
            )
        return image, labels

    def read_labels(self, classes: ClassSet) -> np.ndarray | None:
        if self.label is None or self.label_format is None:
            return None
        if self.drawn is not None:
            return self.label_format.translated(self.drawn.rasterise(), classes)
        return self.label_format.read(self.label, classes, self.image)
