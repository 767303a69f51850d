"""A folder that `predict` wrote, whose ids or colours a user may have corrected."""

import csv
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from eagle_d2.classes import IGNORE
from eagle_d2.errors import InputError

from ..footage import AREAS_FILE, CLASSES_FILE, Shot, walk
from ..opening import displayed_size
from .collector import Collector, Format, Sheet
from .legends import read_legend
from .mask_files import Decoder, decoded_on, mask_on, whole_mask
from .parsing import text_lines

PREDICTED = Format("a `predict` folder")
_KINDS, _DRAFTS = ("ids", "colour"), ("labelme", "coco")


def predicted_folder(path: Path) -> Path | None:
    """The output folder that it is, or among whose masks it lies."""
    for folder in (path, *path.absolute().parents):
        inside = path.absolute().relative_to(folder.absolute()).parts[:1]
        has_masks = any((folder / kind).is_dir() for kind in _KINDS)
        if {*inside} <= {*_KINDS} and has_masks and (folder / CLASSES_FILE).is_file():
            return folder
    return None


def find_predicted(folder: Path, path: Path, problems: list[str]) -> list[Path]:
    """The masks at or below `path`, of each picture its ids before its colours."""
    tops = [folder / kind for kind in _KINDS] if path == folder else [path.absolute()]
    files = (at for top in tops for at in (walk(top, problems) if top.is_dir() else [top]))
    return [file for file in files if file.suffix.lower() in (".png", ".tif") and file.is_file()]


def draft_folder(path: Path) -> Path | None:
    """Of an output folder. With several kinds of result, nothing tells which was corrected."""
    drafts = [path / kind for kind in _DRAFTS if (path / kind).is_dir()]
    if not drafts or not (path / CLASSES_FILE).is_file():
        return None
    choices = [*(path / kind for kind in _KINDS if (path / kind).is_dir()), *drafts]
    if len(choices) > 1:
        raise InputError(
            f"{path}: holds several kinds of result. Name the one that you corrected: "
            + ", ".join(map(str, choices))
        )
    return drafts[0]


def read_predicted(folder: Path, masks: Sequence[Path], collector: Collector) -> None:
    decoder = Decoder.of(read_legend(folder / CLASSES_FILE), collector.classes)
    by_stem: dict[Path, list[Path]] = {}
    for path in masks:
        stem = Path(*path.relative_to(folder).with_suffix("").parts[1:])
        by_stem.setdefault(stem, []).append(path)
    videos = {shot.path.stem for shot in collector.shots if shot.is_video}
    of_videos = {stem for stem in by_stem if stem.parent.name in videos and stem.name.isdigit()}
    for frames in sorted({by_stem[stem][0].parent for stem in of_videos}):
        collector.problems.append(f"{frames}: labels of a video's frames are not read")
    written = _written_counts(folder, len(decoder.legend.names))
    for stem, paths in by_stem.items():
        if stem in of_videos:
            continue
        with collector.fitting(paths[0]):
            match = collector.index.find(stem)
            if len(paths) == 1:
                mask = mask_on(match.shot, paths[0], decoder)
            else:
                corrected = partial(_corrected, match.shot, paths, decoder, written)
                mask = whole_mask(match.shot, paths[0], corrected)
            size = displayed_size(match.shot.path)
            collector.add(Sheet(paths[0], PREDICTED, match, size, [mask]))


def _written_counts(folder: Path, class_count: int) -> set[tuple[str, ...]]:
    """For each picture, the pixels of each class as `predict` counted them."""
    lines = text_lines(folder / AREAS_FILE).values() if (folder / AREAS_FILE).is_file() else ()
    try:
        return {tuple(row[2 : 2 + class_count]) for row in csv.reader(lines)}
    except csv.Error as error:
        raise InputError(f"{folder / AREAS_FILE}: cannot be read ({error})") from error


def _corrected(
    shot: Shot, paths: Sequence[Path], decoder: Decoder, written: Collection[tuple[str, ...]]
) -> np.ndarray:
    """Of a picture's ids and colours, those that have changed. Copying loses the files' times."""

    def is_as_written(labels: np.ndarray) -> bool:
        counts = np.bincount(labels.ravel(), minlength=IGNORE + 1)
        own = (counts[decoder.by_id[index]] for index in range(len(decoder.legend.names)))
        return tuple(map(str, own)) in written

    ids, colours = (decoded_on(shot, path, decoder) for path in paths[:2])
    if np.array_equal(ids, colours):
        return ids
    if is_as_written(ids) == is_as_written(colours):
        raise InputError(
            f"{paths[0]} and {paths[1]} differ, and either could be the corrected one. Remove the "
            "other."
        )
    return colours if is_as_written(ids) else ids
