"""A result as pictures."""

from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image

from eagle_d2.classes import IGNORE
from eagle_d2.classes.palette import uavid_palette

from .result import Result, save_picture

_PREVIEW_EDGE = 1600


def overlay(result: Result) -> np.ndarray:
    picture, ids = result.view()
    colours = _coloured(ids, result.legend.palette)
    cv2.addWeighted(picture, 0.55, colours, 0.45, 0, colours)
    return cv2.copyTo(picture, (ids == IGNORE).view(np.uint8), colours)


def write_ids(result: Result, path: Path) -> None:
    save_picture(result.all_ids(), path)


def write_colours(result: Result, path: Path) -> None:
    save_picture(_coloured(result.all_ids(), result.legend.palette), path)


def write_uavid_colours(result: Result, path: Path) -> None:
    save_picture(_coloured(result.all_ids(), uavid_palette(result.legend.classes)), path)


def write_overlay(result: Result, path: Path) -> None:
    save_picture(overlay(result), path)


def write_picture(result: Result, path: Path) -> None:
    """As the model saw it: upright, and in 8 bits of RGB, which any labelling tool opens."""
    save_picture(result.view()[0], path)


def write_preview(result: Result, path: Path) -> None:
    Image.fromarray(result.view(_PREVIEW_EDGE)[0]).save(path, quality=80)


def write_preview_colours(result: Result, path: Path) -> None:
    image = Image.fromarray(result.view(_PREVIEW_EDGE)[1])
    image.putpalette(result.legend.palette.tobytes())
    image.save(path, compress_level=1, transparency=IGNORE)


def write_class_names(result: Result, path: Path) -> None:
    """GDAL's side file, from which a GIS labels the colours of a GeoTIFF."""
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    names = ElementTree.SubElement(band, "CategoryNames")
    for name in result.legend.classes:
        ElementTree.SubElement(names, "Category").text = name
    ElementTree.ElementTree(root).write(path, "utf-8")


def _coloured(ids: np.ndarray, palette: np.ndarray) -> np.ndarray:
    return cv2.applyColorMap(ids, palette[:, None])
