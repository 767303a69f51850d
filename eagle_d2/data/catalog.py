"""Data sets by name. Detectron2's `DatasetCatalog` is the one registry, of ours and of others."""

import difflib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.utils.file_io import PathManager

from eagle_d2.classes import IGNORE, ClassSet, class_palette
from eagle_d2.errors import InputError

from .dataset import Dataset, Layout, Listing
from .decoded_labels import name_labels, named_frame
from .frame import Frame
from .labels import LabelFormat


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


@dataclass(frozen=True)
class _Foreign(Dataset):
    """One that is registered with Detectron2 alone. Its `stuff_classes` name its label values."""

    root: str = ""
    layouts: Sequence[Layout] = ()

    @property
    def has_labels(self) -> bool:
        return any("sem_seg_file_name" in record for record in DatasetCatalog.get(self.name))

    def list_files(self, labelled: bool) -> Listing:
        records, listing = DatasetCatalog.get(self.name), Listing([])
        if not len(records) or any("file_name" not in record for record in records):
            raise InputError(f"Data set {self.name} needs records, each with a file_name.")
        label_format = self._label_format() if labelled else None
        for record in records:
            if labelled and "sem_seg_file_name" not in record:
                listing.problems.append(f"{record['file_name']}: has no sem_seg_file_name")
                continue
            frame = frame_of(record, label_format)
            paths = filter(None, (frame.image, frame.label))
            if lost := [path for path in paths if not os.path.isfile(path)]:
                listing.problems += [f"{path}: does not exist" for path in lost]
            else:
                listing.frames.append(frame)
        return listing

    def depth_files(self) -> dict[str, str]:
        raise InputError(f"Data set {self.name} has no depth maps.")

    def _label_format(self) -> LabelFormat:
        metadata = MetadataCatalog.get(self.name)
        if not metadata.get("stuff_classes"):
            raise InputError(
                f"Data set {self.name} does not say what its labels mean. Set "
                f"MetadataCatalog.get({self.name!r}).stuff_classes to their names, in index order."
            )
        ignored = metadata.get("ignore_label", IGNORE)
        return LabelFormat.from_names(metadata.stuff_classes, [ignored])


class Reading(NamedTuple):
    """How Detectron2's tools get one of our sets."""

    classes: ClassSet
    view: str
    ignore_mixed: bool = False


@dataclass
class _Records:
    """What `DatasetCatalog` holds of one of our sets."""

    dataset: Dataset
    reading: Reading

    def __call__(self) -> list[dict[str, str]]:
        classes, view, ignore_mixed = self.reading
        frames = self.dataset.frames(labelled := self.dataset.has_labels)
        records = [{"file_name": frame.image, "view": view} for frame in frames]
        if labelled:
            frames = without_mixed(frames, classes) if ignore_mixed else frames
            for record, name in zip(records, name_labels(frames, classes), strict=True):
                record["sem_seg_file_name"] = name
        return records


def register_dataset(dataset: Dataset) -> None:
    """Add or replace a data set. Reads no file."""
    DatasetCatalog.pop(dataset.name, None)
    reading = Reading(ClassSet(), dataset.view)
    DatasetCatalog.register(dataset.name, _Records(dataset, reading))
    read_as(dataset.name, reading)


def read_as(name: str, reading: Reading) -> None:
    DatasetCatalog[name].reading = reading
    # `Metadata.set` refuses a new value, but the classes are the config's choice.
    vars(MetadataCatalog.get(name)).update(
        evaluator_type="sem_seg",
        ignore_label=IGNORE,
        stuff_classes=list(reading.classes.names),
        stuff_colors=list(_colours(reading.classes.names)),
    )


def own_names() -> list[str]:
    return [name for name, records in DatasetCatalog.items() if isinstance(records, _Records)]


def get_dataset(name: str) -> Dataset:
    if name not in DatasetCatalog:
        similar = difflib.get_close_matches(str(name), DatasetCatalog) or sorted(own_names())
        raise InputError(f"Unknown data set {name!r}. Did you mean: {', '.join(similar)}?")
    if isinstance(records := DatasetCatalog[name], _Records):
        return records.dataset
    return _Foreign(name, view=MetadataCatalog.get(name).get("view", ""))


def frame_of(record: Mapping[str, Any], label_format: LabelFormat | None = None) -> Frame:
    """Of a Detectron2 record. Without a `label_format`, its labels are left out."""
    image = PathManager.get_local_path(record["file_name"])
    if label_format is None:
        return Frame(image)
    if "sem_seg_file_name" not in record:
        raise InputError(f"{image} has no labels, so it cannot be trained on.")
    label = record["sem_seg_file_name"]
    return named_frame(label) or Frame(image, PathManager.get_local_path(label), label_format)


def without_mixed(frames: list[Frame], classes: ClassSet) -> list[Frame]:
    """With the labels that cover two of these classes ignored."""
    formats = {frame.label_format for frame in frames}
    unmixed = {own: own and own.without_mixed(classes) for own in formats}
    return [frame._replace(label_format=unmixed[frame.label_format]) for frame in frames]


@cache
def _colours(names: tuple[str, ...]) -> tuple[tuple[int, ...], ...]:
    return tuple(map(tuple, class_palette(names)[: len(names)].tolist()))
