"""Class indices for one image."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from eagle_d2 import DEFAULT_MODEL, DEFAULT_OPEN_MODEL
from eagle_d2.data import OTHER, Vocabulary, WorkingScale, read_image
from eagle_d2.data.images import check_size, rgb_pixels
from eagle_d2.data.vocabulary import ClassList
from eagle_d2.errors import InputError
from eagle_d2.model_zoo import read_weights

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray


class Predictor:
    """Segments images with a zoo model, a released file, a checkpoint or a run's folder.

    An image is resized to the short edge that the model was tested at or, if given, by `scale`.
    `settings` override the model's config, as in `{"TEST.TILE_SIZE": 512}`. `classes` are any
    names, if the model has an open vocabulary; the default model is then the zoo's open one.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        scale: float | None = None,
        settings: Mapping[str, Any] | None = None,
        classes: ClassList | None = None,
    ) -> None:
        if scale is not None and not 0 < scale < math.inf:
            raise InputError(f"The scale must be a positive number, but is {scale}.")
        vocabulary = None if classes is None else Vocabulary.parse(classes)
        weights = read_weights(model or (DEFAULT_OPEN_MODEL if vocabulary else DEFAULT_MODEL))
        cfg = weights.config(settings)
        self.model = weights.build_model(cfg)
        self.scale = WorkingScale.from_config(cfg, scale)
        self.classes = (vocabulary or self.model.vocabulary).names  # in index order
        if vocabulary and self.model.is_open(cfg):
            # In an order of their own, so that not even rounding depends on the given one.
            ordered = sorted((name, *sorted(synonyms)) for name, *synonyms in vocabulary.words)
            self.model.vocabulary = Vocabulary(tuple(ordered))
        elif vocabulary:
            _check_closed(vocabulary, self.model.classes.names, weights.name)
        names = [name if name in self.classes else OTHER for name in self.model.vocabulary.names]
        self._indices = torch.tensor([*map(self.classes.index, names)], dtype=torch.uint8)

    @torch.inference_mode()
    def __call__(self, image: ImageLike) -> np.ndarray:
        """(H, W) uint8 class indices. An array is grey, RGB or RGBA, of 8 or 16 bits."""
        frame = torch.from_numpy(_pixels(image))
        check_size("The image, once scaled", *self.scale.size(*frame.shape[:2]))
        return self.segment(frame).numpy()

    def segment(self, frame: Tensor) -> Tensor:
        """From (H, W, 3) RGB, 0 to 255. Tensors only, so that it can be exported."""
        bands = self.model.bands(self.scale.apply(frame), (frame.shape[0], frame.shape[1]))
        # On a CPU, `max` is several times faster than `argmax` along the first dimension.
        return torch.cat(
            [self._indices.to(band.device)[band.max(0).indices] for band in bands]
        ).cpu()


def _check_closed(vocabulary: Vocabulary, known: tuple[str, ...], model: str) -> None:
    """Its own classes may be reordered, and left to `other`."""
    words = [word for synonyms in vocabulary.words for word in synonyms]
    if new := [word for word in words if word not in (*known, OTHER)]:
        raise InputError(
            f"{model} has a fixed vocabulary ({', '.join(known)}), so it cannot find "
            f"{', '.join(new)}. {DEFAULT_OPEN_MODEL} takes any names."
        )
    if len(words) > len(vocabulary):
        raise InputError(f"{model} has a fixed vocabulary, so it takes no synonyms.")
    if OTHER not in words and set(known) - set(words):
        raise InputError(f"Add `{OTHER}` to the classes, for the rest of {', '.join(known)}.")


def _pixels(image: ImageLike) -> np.ndarray:
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        check_size("The image", image.height, image.width)
        return rgb_pixels(ImageOps.exif_transpose(image), "The image")
    array = np.asarray(image)
    array = array[..., None] if array.ndim == 2 else array
    if array.dtype not in (np.uint8, np.uint16) or array.shape[2:] not in ((1,), (3,), (4,)):
        raise InputError(
            "An image array must be uint8 or uint16, of shape (H, W), (H, W, 3) or (H, W, 4), "
            f"but this one is {array.dtype} of shape {np.shape(image)}."
        )
    check_size("The image", *array.shape[:2])
    if array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    return np.require(
        np.broadcast_to(array[..., :3], (*array.shape[:2], 3)), requirements=("C", "W")
    )
