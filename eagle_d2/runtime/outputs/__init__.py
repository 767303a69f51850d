"""The files that a picture's result can be saved as. Each is one function and one row here."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import pictures
from .result import Legend, PhotoResult, Result

__all__ = ["OUTPUTS", "Legend", "Output", "PhotoResult", "Result"]


class Output(NamedTuple):
    """Gives `folder/<stem><suffix>`."""

    folder: str
    suffix: str
    write: Callable[[Result, Path], None]


def _write_polygons(result: Result, path: Path) -> None:
    from .polygons import write_polygons  # its libraries take a moment to load

    write_polygons(result, path)


def _write_confidence(result: Result, path: Path) -> None:
    result.save_confidence(path)


# Those whose names start with `_` come with others, and cannot be asked for.
OUTPUTS = {
    "ids": Output("ids", ".png", pictures.write_ids),
    "colour": Output("colour", ".png", pictures.write_colours),
    "overlay": Output("overlay", ".jpg", pictures.write_overlay),
    "uavid": Output("uavid", ".png", pictures.write_uavid_colours),
    "polygons": Output("polygons", ".gpkg", _write_polygons),
    "confidence": Output("confidence", ".png", _write_confidence),
    "_preview": Output("previews", ".jpg", pictures.write_preview),
    "_preview_colours": Output("previews", ".png", pictures.write_preview_colours),
    "_class_names": Output("ids", ".tif.aux.xml", pictures.write_class_names),
    "_confidence_geotiff": Output("confidence", ".tif", _write_confidence),
    "_geotiff": Output("ids", ".tif", lambda result, path: result.move_to(path)),
}
