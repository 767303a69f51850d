"""Telling the formats apart, with no flag."""

import json
from pathlib import Path

from eagle_d2.errors import InputError, bullet_list

from ..footage import Footage, walk
from .collector import Collector, reading
from .labelme import is_labelme, read_labelme
from .pictures import Labels
from .vectors import VECTOR_EXTENSIONS, is_geojson, read_vectors


def read_labels(path: str | Path, footage: Footage, class_field: str | None = None) -> Labels:
    """From a file or a folder. `class_field` is the column of classes in a GIS layer."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    collector = Collector(footage.shots, class_field)
    files = list(walk(path, collector.problems)) if path.is_dir() else [path]
    vectors = [file for file in files if file.suffix.lower() in VECTOR_EXTENSIONS]
    for file in files:
        if file.suffix.lower() == ".json":
            with reading(file, "JSON"):
                content = json.loads(file.read_bytes())
            if is_labelme(content):
                read_labelme(file, content, collector)
            elif is_geojson(content):
                vectors.append(file)
    read_vectors(vectors, collector)
    labels = collector.finish()
    if not labels.names:
        raise InputError(f"{path}: holds no labels for this footage.{bullet_list(labels.problems)}")
    return labels
