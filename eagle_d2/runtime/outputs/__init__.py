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
    layer: str = ""  # its own, of a GeoPackage that it shares with others


def _write_polygons(result: Result, path: Path) -> None:
    from .polygons import write_polygons  # its libraries take a moment to load

    write_polygons(result, path)


def _write_labelme(result: Result, path: Path) -> None:
    from .labelme import write_labelme  # its libraries take a moment to load

    write_labelme(result, path)


def _write_coco_part(result: Result, path: Path) -> None:
    from .coco import write_coco_part  # its libraries take a moment to load

    write_coco_part(result, path)


def _write_object_list(result: Result, path: Path) -> None:
    from .objects import write_object_list  # its libraries take a moment to load

    write_object_list(result, path)


def _write_object_layer(result: Result, path: Path) -> None:
    from .objects import write_object_layer

    write_object_layer(result, path)


def _write_confidence(result: Result, path: Path) -> None:
    result.save_confidence(path)


# Those whose names start with `_` come with others, and cannot be asked for.
OUTPUTS = {
    "ids": Output("ids", ".png", pictures.write_ids),
    "colour": Output("colour", ".png", pictures.write_colours),
    "overlay": Output("overlay", ".jpg", pictures.write_overlay),
    "uavid": Output("uavid", ".png", pictures.write_uavid_colours),
    "polygons": Output("polygons", ".gpkg", _write_polygons, "polygons"),
    "objects": Output(".predict/objects", ".jsonl", _write_object_list),  # for `ObjectTables`
    "confidence": Output("confidence", ".png", _write_confidence),
    "labelme": Output("labelme", ".json", _write_labelme),
    "coco": Output(".predict/coco", ".json", _write_coco_part),  # `CocoFile` joins them
    "_object_layer": Output("polygons", ".gpkg", _write_object_layer, "objects"),
    "_labelme_picture": Output("labelme", ".jpg", pictures.write_picture),
    "_coco_picture": Output("coco/images/default", ".jpg", pictures.write_picture),
    "_preview": Output("previews", ".jpg", pictures.write_preview),
    "_preview_colours": Output("previews", ".png", pictures.write_preview_colours),
    "_class_names": Output("ids", ".tif.aux.xml", pictures.write_class_names),
    "_confidence_geotiff": Output("confidence", ".tif", _write_confidence),
    "_geotiff": Output("ids", ".tif", lambda result, path: result.move_to(path)),
}
