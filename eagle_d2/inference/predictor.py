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

from eagle_d2 import DEFAULT_MODEL
from eagle_d2.data import WorkingScale, read_image
from eagle_d2.data.images import check_size, rgb_pixels
from eagle_d2.errors import InputError
from eagle_d2.model_zoo import read_weights

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray


class Predictor:
    """Segments images with a zoo model, a released file, a checkpoint or a run's folder.

    An image is resized to the short edge that the model was tested at or, if given, by `scale`.
    `settings` override the model's config, as in `{"TEST.TILE_SIZE": 512}`.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        scale: float | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if scale is not None and not 0 < scale < math.inf:
            raise InputError(f"The scale must be a positive number, but is {scale}.")
        weights = read_weights(model)
        cfg = weights.config(settings)
        self.model = weights.build_model(cfg)
        self.scale = WorkingScale.from_config(cfg, scale)

    @property
    def classes(self) -> tuple[str, ...]:
        """Names in index order."""
        return self.model.classes.names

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
        return torch.cat([band.max(0).indices.byte() for band in bands]).cpu()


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
