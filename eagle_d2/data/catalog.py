"""Data sets by name."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog

from eagle_d2.classes import IGNORE
from eagle_d2.errors import InputError

from .dataset import Dataset, Layout, Listing


@dataclass(frozen=True)
class Selection(Dataset):
    """Frames of other data sets. Its own `root` and `layouts` are not used."""

    root: str = ""
    layouts: Sequence[Layout] = ()
    parts: tuple[str, ...] = ()
    keep: Callable[[str], bool] = bool  # by the image's stem

    @property
    def has_labels(self) -> bool:
        return all(get_dataset(part).has_labels for part in self.parts)

    def list_files(self, labelled: bool) -> Listing:
        whole = Listing([])
        for part in self.parts:
            listing = get_dataset(part).list_files(labelled)
            whole.frames += [frame for frame in listing.frames if self.keep(Path(frame.image).stem)]
            whole.skipped += listing.skipped
            whole.problems += listing.problems
        if not whole.frames:
            raise InputError(f"Data set {self.name}: no frames of it in {', '.join(self.parts)}")
        return whole

    def depth_files(self) -> dict[str, str]:
        parts = (get_dataset(part).depth_files() for part in self.parts)
        return {image: depth for part in parts for image, depth in part.items()}


_DATASETS: dict[str, Dataset] = {}


def register_dataset(dataset: Dataset) -> None:
    """Add or replace a data set, here and in Detectron2's catalogs. Reads no file."""

    def records() -> list[dict[str, str]]:
        return [
            {"file_name": frame.image} | ({"sem_seg_file_name": frame.label} if frame.label else {})
            for frame in dataset.frames(dataset.has_labels)
        ]

    _DATASETS[dataset.name] = dataset
    DatasetCatalog.pop(dataset.name, None)
    DatasetCatalog.register(dataset.name, records)
    MetadataCatalog.get(dataset.name).set(evaluator_type="sem_seg", ignore_label=IGNORE)


def get_dataset(name: str) -> Dataset:
    if name not in _DATASETS:
        similar = difflib.get_close_matches(str(name), _DATASETS) or sorted(_DATASETS)
        raise InputError(f"Unknown data set {name!r}. Did you mean: {', '.join(similar)}?")
    return _DATASETS[name]
