"""Frames, predictions and labels side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eagle_d2.classes import IGNORE, ClassSet, class_palette

_PANEL_WIDTH, _MARGIN, _LINE = 480, 6, 26
_SPARSE = 0.05  # the share of labelled pixels below which they are drawn thicker


class Example(NamedTuple):
    mean_iou: float
    name: str
    panels: list[Image.Image]  # frame, prediction, label


def comparison_row(
    image: np.ndarray, predictions: np.ndarray, labels: np.ndarray, classes: ClassSet
) -> list[Image.Image]:
    height, width = image.shape[:2]
    factor = _PANEL_WIDTH / max(width, height / 2)  # a map's edge may be a tall sliver
    size = max(round(factor * width), 1), max(round(factor * height), 1)
    if np.count_nonzero(unknown := labels == IGNORE) > (1 - _SPARSE) * labels.size:
        brush = np.ones((round(5 / factor) + 1,) * 2, np.uint8)
        labels = np.where(unknown, cv2.erode(labels, brush), labels)
    masks = (
        Image.fromarray(mask).resize(size, Image.Resampling.NEAREST)
        for mask in (predictions, labels)
    )
    coloured = (Image.fromarray(class_palette(classes.names)[np.asarray(mask)]) for mask in masks)
    return [Image.fromarray(image).resize(size), *coloured]


def comparison_sheet(rows: Sequence[list[Image.Image]], classes: ClassSet) -> Image.Image:
    pitch, legend_columns = _PANEL_WIDTH + _MARGIN, 9
    legend_height = _LINE * -(-len(classes) // legend_columns)
    height = _LINE + sum(row[0].height + _MARGIN for row in rows) + legend_height
    sheet = Image.new("RGB", (3 * pitch + _MARGIN, height), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for column, title in enumerate(("frame", "prediction", "label")):
        draw.text((_MARGIN + column * pitch, 3), title, "black", font)
    top = _LINE
    for row in rows:
        for column, panel in enumerate(row):
            sheet.paste(panel, (_MARGIN + column * pitch, top))
        top += row[0].height + _MARGIN
    for index, (name, colour) in enumerate(
        zip(classes.names, class_palette(classes.names), strict=False)
    ):
        line, column = divmod(index, legend_columns)
        x, y = _MARGIN + column * (3 * pitch // legend_columns), top + line * _LINE
        draw.rectangle((x, y, x + 18, y + 18), tuple(colour))
        draw.text((x + 24, y), name, "black", font)
    return sheet
