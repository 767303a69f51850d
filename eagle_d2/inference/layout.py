"""Where the results of each image and video go. No two may share a file."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from eagle_d2.data.footage import Shot
from eagle_d2.errors import InputError, bullet_list

_EXTENSIONS = {"ids": ".png", "colour": ".png", "overlay": ".jpg", "uavid": ".png"}
KINDS = tuple(_EXTENSIONS)


@dataclass(frozen=True)
class Destination:
    directory: Path
    shot: Shot
    stem: Path  # unique among all shots

    @property
    def video(self) -> Path:
        return self.directory / f"{self.stem}.mp4"

    def picture(self, kind: str, frame: int | None = None) -> Path:
        stem = _uavid_stem(self.shot) if kind == "uavid" else self.stem
        stem = stem if frame is None else stem / f"{frame:06d}"
        return self.directory / kind / f"{stem}{_EXTENSIONS[kind]}"


def plan_destinations(shots: Sequence[Shot], directory: Path) -> list[Destination]:
    """Named by their stems. Those that clash get their folder's name, or keep their extension."""
    shots = list({os.path.abspath(shot.path): shot for shot in shots}.values())
    names = [shot.name for shot in shots]
    # Up from each file, until the names differ: `a/x.jpg` and `b/x.jpg`, given as `a` and `b`.
    for _ in range(max(len(shot.path.absolute().parts) for shot in shots)):
        names = [
            _with_parent(shot.path, name) if clashes else name
            for shot, name, clashes in zip(shots, names, _clashing(names), strict=True)
        ]
    stems = [name.with_suffix("") for name in names]
    stems = [
        name if clashes else stem
        for name, stem, clashes in zip(names, stems, _clashing(stems), strict=True)
    ]
    return [Destination(directory, *pair) for pair in zip(shots, stems, strict=True)]


def check_distinct(outputs: Sequence[tuple[Path, Shot]], inputs: Sequence[Path]) -> None:
    paths = [path for path, _ in outputs]
    clashing = [
        f"{shot.path} -> {path}"
        for (path, shot), clashes in zip(outputs, _clashing(paths), strict=True)
        if clashes
    ]
    if clashing:
        raise InputError(f"These would share an output; rename them:{bullet_list(clashing)}")
    existing = {_identity(path): path for path in paths if path.exists()}
    for path in inputs:
        if path.exists() and _identity(path) in existing:
            raise InputError(f"An output would replace the input {path}. Choose another --output.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _clashing(paths: Sequence[Path]) -> list[bool]:
    """Memory cards and macOS do not tell case or the spellings of an accent apart."""
    keys = [unicodedata.normalize("NFC", str(path)).casefold() for path in paths]
    counts = Counter(keys)
    return [counts[key] > 1 for key in keys]


def _with_parent(path: Path, name: Path) -> Path:
    return Path(*Path(os.path.abspath(path)).parts[1:][-len(name.parts) - 1 :])


def _uavid_stem(shot: Shot) -> Path:
    path = Path(os.path.abspath(shot.path)).with_suffix("")
    match = re.search(r"/(seq\d+)(?:/Images/|_)([^/]+)$", path.as_posix())
    if match is None or shot.is_video:
        raise InputError(
            f"{shot.path}: UAVid's layout needs frames named seq<N>/Images/<name> or seq<N>_<name>"
        )
    return Path(match[1], "Labels", match[2])
