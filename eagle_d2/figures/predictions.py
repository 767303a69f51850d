"""Figures 4 to 6: several models' masks of the same frames."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from eagle_d2.classes import ClassSet, class_palette
from eagle_d2.data import Frame
from eagle_d2.errors import InputError
from eagle_d2.runtime import Predictor

from .drawing import add_legend, picture_grid

_WIDEST = 960  # pixels, so that the figure holds no 4K frames


def side_by_side(
    models: Sequence[str], frames: Sequence[Frame], words: str | None = None
) -> Figure:
    """A row for each frame. Its label comes last, unless other `classes` are given."""
    masks, names = [], None
    for model in models:
        predictor = Predictor(model, classes=words)
        if names not in (None, predictor.classes):
            raise InputError(f"{model} has other classes than {models[0]}.")
        names = predictor.classes
        masks.append([_thinned(predictor(frame.image)) for frame in frames])
    classes = ClassSet(names or (), add_other=False)
    palette, rows = class_palette(classes.names), []
    for frame, *predictions in zip(frames, *masks, strict=True):
        image, labels = frame.read(classes)
        truth = [] if labels is None or words else [_thinned(labels)]
        rows.append([_thinned(image), *(palette[mask] for mask in (*predictions, *truth))])
    titles = [["frame", *models, "label"]] + [[""] * (len(models) + 2)] * (len(rows) - 1)
    figure = picture_grid(rows, titles, 3.6)
    add_legend(figure, dict(zip(classes.names, map(tuple, palette / 255), strict=False)))
    return figure


def _thinned(pixels: np.ndarray) -> np.ndarray:
    step = -(-pixels.shape[1] // _WIDEST)
    return pixels[::step, ::step].copy()
