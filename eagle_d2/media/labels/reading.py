"""Telling the formats apart, with no flag."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from eagle_d2.errors import InputError, bullet_list

from ..footage import CLASSES_FILE, Footage, Shot, walk
from .coco import is_coco, read_coco
from .collector import Collector
from .exports import find_masks, is_by_product, is_named, read_exported
from .labelme import is_labelme, read_labelme
from .legends import MASK_LEGENDS, YOLO_LEGENDS, legend_finder
from .parsing import reading
from .pictures import Labels
from .predicted import draft_folder, find_predicted, predicted_folder, read_predicted
from .vectors import VECTOR_EXTENSIONS, is_geojson, read_vectors
from .yolo import lists_objects, read_yolo

_FORMATS = (
    "These are read: LabelMe JSON, COCO JSON, YOLO text, masks with a list of their classes, "
    "GeoJSON, GeoPackage, shapefiles, a `predict` folder, and a zip of any of them."
)
# In Roboflow's account of an export, the steps after which labels no longer fit the originals.
_ALTERED = re.compile(rb"augmentation was applied|\b(Fit \(|Fill \(|Static crop|Tile|Isolate)")


def read_labels(path: str | Path, footage: Footage, class_field: str | None = None) -> Labels:
    """From a file, folder or zip. `class_field` is the column of classes in a GIS layer."""
    return _read(Path(path), footage.shots, class_field, masks_only=False)


def read_masks(path: str | Path, footage: Footage) -> Labels:
    """Only whole masks, such as a model's predictions. Blank ones count too."""
    return _read(Path(path), footage.shots, None, masks_only=True)


def _read(path: Path, shots: Sequence[Shot], class_field: str | None, masks_only: bool) -> Labels:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and path.suffix.lower() == ".zip":
        return _read_archive(path, shots, class_field, masks_only)
    # A list of classes stands for the masks or the YOLO files around it.
    is_legend = path.is_file() and path.name in (*MASK_LEGENDS, *YOLO_LEGENDS)
    top = path.parent if is_legend else path
    top = top if masks_only else draft_folder(top) or top
    if folder := predicted_folder(top):
        labels = _read_predicted(folder, top, shots)
    else:
        labels = _read_files(top, shots, class_field, masks_only, is_legend)
    if not labels.names:
        raise InputError(
            f"{path}: holds no {'masks' if masks_only else 'labels'} for this footage."
            + (bullet_list(labels.problems) or f" {_FORMATS}")
        )
    return labels


def _read_archive(
    path: Path, shots: Sequence[Shot], class_field: str | None, masks_only: bool
) -> Labels:
    from .archives import unpacked  # the cache's libraries take a moment to load

    top = folder = unpacked(path)
    while len(inside := list(top.iterdir())) == 1 and inside[0].is_dir():
        top = inside[0]
    try:
        labels = _read(top, shots, class_field, masks_only)
    except InputError as error:
        raise InputError(str(error).replace(str(folder), str(path))) from error
    problems = [line.replace(str(folder), str(path)) for line in labels.problems]
    return replace(labels, problems=problems, files=[path])


def _read_predicted(folder: Path, path: Path, shots: Sequence[Shot]) -> Labels:
    collector = Collector(shots)
    masks = find_predicted(folder, path, collector.problems)
    read_predicted(folder, masks, collector)
    return collector.finish([folder / CLASSES_FILE, *masks])


def _read_files(
    path: Path, shots: Sequence[Shot], class_field: str | None, masks_only: bool, is_legend: bool
) -> Labels:
    problems: list[str] = []
    top, files = (path, list(walk(path, problems))) if path.is_dir() else (path.parent, [path])
    files = [file for file in files if file.is_file()]

    def ending(*suffixes: str) -> list[Path]:
        return [] if masks_only else [file for file in files if file.suffix.lower() in suffixes]

    texts = ending(".txt")
    documents = [] if is_legend else ending(".json")
    vectors = [] if is_legend else ending(*VECTOR_EXTENSIONS)
    footage = {shot.path.resolve(): shot for shot in shots}
    masks = find_masks(top, files, footage)
    is_yolo = any(map(lists_objects, texts))
    if documents or vectors or is_yolo:  # among other labels, a picture may be anything
        find_legend = legend_finder(MASK_LEGENDS)
        masks = [
            at for at in masks if find_legend(at.parent) and (is_named(top, at) or not is_yolo)
        ]
    hidden = {mask.resolve() for mask in masks}
    collector = Collector(
        [shot for at, shot in footage.items() if at not in hidden and not is_by_product(at)],
        knows_copies=not _is_altered(top),
    )
    collector.problems += problems

    read = [*masks, *read_exported(masks, collector, skips_blanks=not masks_only)]
    read += read_yolo(texts, collector)
    for file in documents:
        with reading(file, "JSON"):
            content = json.loads(file.read_bytes())
        if is_geojson(content):
            vectors.append(file)
        elif is_coco(content) or is_labelme(content):
            (read_coco if is_coco(content) else read_labelme)(file, content, collector)
            read.append(file)
        elif collector.index.has(file.stem):
            collector.problems.append(f"{file}: is not LabelMe's, COCO's or GeoJSON")
    read += read_vectors(vectors, class_field, collector)
    return collector.finish(list(dict.fromkeys(read)))


def _is_altered(folder: Path) -> bool:
    account = legend_finder(("README.roboflow.txt",))(folder)
    return account is not None and bool(_ALTERED.search(account.read_bytes()))
