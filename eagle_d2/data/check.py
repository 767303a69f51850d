"""Reading every file of a data set once, so that a bad one cannot stop a run halfway."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from eagle_d2.classes import IGNORE, IGNORED_CATEGORY, ClassSet
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.storage import cached_tensors, files_digest

from .catalog import get_dataset
from .dataset import Listing
from .frame import Frame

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
    counts, problems = _scan(name, listing.frames, classes)
    return DatasetReport(
        len(listing.frames), _by_name(counts, classes), listing.skipped, listing.problems + problems
    )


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
    counts = cached_tensors("checks", (frames_key(listing.frames), classes), scan)["counts"]
    logger.info(
        "%s: %d frames, %d known bad files skipped", name, len(listing.frames), len(listing.skipped)
    )
    return _by_name(counts.numpy(), classes)


def frames_key(frames: list[Frame]) -> tuple[str, list[str]]:
    """A cache key that covers the frames' files and the meaning of their labels."""
    paths = [path for frame in frames for path in (frame.image, frame.label) if path]
    formats = dict.fromkeys(frame.label_format for frame in frames)
    return files_digest(paths), [repr(label_format) for label_format in formats]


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
    return counts, problems


def _by_name(counts: np.ndarray, classes: ClassSet) -> dict[str, int]:
    pixels = {name: int(counts[index]) for index, name in enumerate(classes.names)}
    return pixels | {IGNORED_CATEGORY: int(counts[IGNORE])}
