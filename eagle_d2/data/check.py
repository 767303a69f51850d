"""Reading every file of a data set once, so that a bad one cannot stop a run halfway."""

import logging
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from eagle_d2.classes import IGNORE, IGNORED_CATEGORY, ClassSet
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.storage import cached_tensors, digest, files_digest

from .catalog import get_dataset
from .dataset import Listing
from .frame import Frame
from .labels import WHITE_MASKS, LabelFormat

logger = logging.getLogger(__name__)


@dataclass
class DatasetReport:
    images: int
    pixels: dict[str, int]  # for each class, and for `ignore`
    skipped: list[str]
    problems: list[str]


def check_dataset(name: str, classes: ClassSet, labelled: bool) -> DatasetReport:
    """Decode all files, count the pixels of each class, and name every bad file."""
    listing = get_dataset(name).list_files(labelled)
    counts, bad_files = _scan(name, listing.frames, classes)
    problems = [*_misspelt(listing, classes), *listing.problems, *bad_files]
    return DatasetReport(len(listing.frames), _by_name(counts, classes), listing.skipped, problems)


def require_sound(name: str, listing: Listing, classes: ClassSet) -> dict[str, int]:
    """Pixels per class, or an error if a file is bad. Files that passed are not read again."""

    def scan() -> dict[str, Tensor]:
        counts, problems = _scan(name, listing.frames, classes)
        if problems:
            raise InputError(
                f"Data set {name} has bad files (`eagle-d2 check-data` names them all):"
                + bullet_list(problems)
            )
        return {"counts": torch.from_numpy(counts)}

    if not listing.frames:
        raise InputError(f"Data set {name} holds only frames that are known to be bad.")
    if misspelt := _misspelt(listing, classes):
        raise InputError(f"Data set {name}:{bullet_list(misspelt)}")
    counts = cached_tensors("checks", (frames_key(listing.frames), classes), scan)["counts"]
    logger.info(
        "%s: %d frames, %d known bad files skipped", name, len(listing.frames), len(listing.skipped)
    )
    return _by_name(counts.numpy(), classes)


def frames_key(frames: list[Frame]) -> tuple[str, list[str]]:
    """A cache key that covers the frames' files and the meaning of their labels."""
    paths = [path for frame in frames for path in (frame.image, frame.label) if path]
    return files_digest(paths), [repr(label_format) for label_format in label_formats(frames)]


def content_digest(frames: list[Frame]) -> str:
    """Of the labels' bytes and the images' names and sizes. A copy of a data set has the same."""

    def compute() -> dict[str, Tensor]:
        files = [frame.label for frame in frames if frame.label and not frame.drawn]
        labels = (zlib.crc32(Path(file).read_bytes()) for file in files)
        return {"checksums": torch.tensor([*labels], dtype=torch.int64)}

    checksums = cached_tensors("contents", frames_key(frames)[0], compute)["checksums"].tolist()
    checksums += [at for own in label_formats(frames) for at in own.checksums()]
    images = [(os.path.basename(frame.image), os.path.getsize(frame.image)) for frame in frames]
    return digest((images, checksums))


def label_formats(frames: list[Frame]) -> list[LabelFormat]:
    return list(dict.fromkeys(frame.label_format for frame in frames if frame.label_format))


def _misspelt(listing: Listing, classes: ClassSet) -> list[str]:
    return [
        f"its category {category!r} is not {name!r}, and would fall into no class. Spell them "
        "alike or, if they are different things, rename one"
        for label_format in label_formats(listing.frames)
        for category, name in classes.near_misses(label_format.categories.values())
    ]


def _hides_a_class(label_format: LabelFormat, counts: np.ndarray, classes: ClassSet) -> bool:
    """Whether all but one of the table's classes are empty, while 255 is ignored unasked."""
    named = {classes.index_of(category) for category in label_format.categories.values()}
    found = set(np.flatnonzero(counts).tolist())
    return label_format.assumes_ignore and IGNORE in found and len(found) <= 2 and named > found


def _scan(name: str, frames: list[Frame], classes: ClassSet) -> tuple[np.ndarray, list[str]]:
    def count(frame: Frame) -> np.ndarray | str:
        try:
            _, labels = frame.read(classes)
        except InputError as error:
            return str(error)
        values = np.zeros(0, np.uint8) if labels is None else labels.ravel()
        return np.bincount(values, minlength=IGNORE + 1)

    counts, problems = np.zeros(IGNORE + 1, np.int64), []
    progress = tqdm(total=len(frames), desc=f"Checking {name}", leave=False, disable=None)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool, progress:
        for group in batched(frames, 256):
            for result in pool.map(count, group):
                if isinstance(result, str):
                    problems.append(result)
                else:
                    counts += result
                progress.update()
    if not problems and any(_hides_a_class(own, counts, classes) for own in label_formats(frames)):
        problems.append(f"{frames[0].label}: these labels mark one class at most. {WHITE_MASKS}")
    return counts, problems


def _by_name(counts: np.ndarray, classes: ClassSet) -> dict[str, int]:
    pixels = {name: int(counts[index]) for index, name in enumerate(classes.names)}
    return pixels | {IGNORED_CATEGORY: int(counts[IGNORE])}
