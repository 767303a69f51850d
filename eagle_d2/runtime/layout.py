"""Where the results of each photo, map and video go. No two may share a file."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.media.footage import RESULT_FOLDERS, Shot

from .outputs import OUTPUTS
from .outputs.seal import is_users_work

VIDEO = "_video"  # the kind of a video's overlay
PREVIEWS = ("_preview", "_preview_colours")
MAP_FILES = ("_class_names", "_geotiff")
MAP_CONFIDENCE = "_confidence_geotiff"
OBJECTS, OBJECT_LAYER = "objects", "_object_layer"  # one list covers all of a video's frames
DRAFTS = {"labelme": "_labelme_picture", "coco": "_coco_picture"}  # each with its picture


@dataclass(frozen=True)
class Destination:
    directory: Path
    shot: Shot
    stem: Path  # unique in the directory

    def path(self, kind: str, frame: int = 0) -> Path:
        if kind == VIDEO:
            return self.directory / f"{self.stem}.mp4"
        stem = self.picture_stem(frame) if self.has_frames(kind) else self.stem
        stem = _uavid_stem(self.shot) if kind == "uavid" else stem
        return self.directory / OUTPUTS[kind].folder / f"{stem}{OUTPUTS[kind].suffix}"

    def picture_stem(self, frame: int = 0) -> str:
        """Of a photo, or of one frame of a video."""
        return (self.stem / f"{frame:06d}" if self.shot.is_video else self.stem).as_posix()

    def has_frames(self, kind: str) -> bool:
        """Whether there is one such file for each frame."""
        return self.shot.is_video and kind not in (VIDEO, OBJECTS, *PREVIEWS)

    def all_existing(self, kinds: Iterable[str]) -> list[Path]:
        """Less the user's corrections, which no job may remove or replace."""
        found = {path: kind for kind in kinds for path in self._existing(kind)}
        return [path for path, kind in found.items() if not is_corrected(kind, path)]

    def corrected_drafts(self) -> list[Path]:
        return sorted(filter(is_users_work, self._existing("labelme")))

    def _existing(self, kind: str) -> list[Path]:
        path = self.path(kind)
        if self.has_frames(kind):
            return [*filter(_is_frame, path.parent.glob(f"*{path.suffix}"))]
        return [path] if os.path.lexists(path) else []


def is_corrected(kind: str, path: Path) -> bool:
    """Whether that file is a LabelMe draft that the user has changed, or the picture of one."""
    is_labelme = kind in ("labelme", DRAFTS["labelme"])
    return is_labelme and path.exists() and is_users_work(path.with_suffix(".json"))


_Outputs = tuple[Destination, Sequence[str]]  # with its kinds


def choose_stems(shots: Sequence[Shot], taken: Collection[Path] = ()) -> list[Path]:
    """Their own. Those that clash get their folder's name, or keep their extension."""
    names, used = [shot.name for shot in shots], set(map(_spelling, taken))

    def clashing(paths: Sequence[Path]) -> list[bool]:
        """With each other, or with a taken stem, whether or not they keep their extension."""
        return [
            repeats or not used.isdisjoint({_spelling(name), _spelling(name.with_suffix(""))})
            for repeats, name in zip(_repeated(paths), names, strict=True)
        ]

    # Up from each file, until the names differ: `a/x.jpg` and `b/x.jpg`, given as `a` and `b`.
    while True:
        longer = [
            _with_parent(shot.path, name) if clashes else name
            for shot, name, clashes in zip(shots, names, clashing(names), strict=True)
        ]
        if longer == names:
            break
        names = longer
    stems = [name.with_suffix("") for name in names]
    return [
        name if clashes else stem
        for name, stem, clashes in zip(names, stems, clashing(stems), strict=True)
    ]


def check_outputs(
    directory: Path, outputs: Sequence[_Outputs], earlier: Sequence[_Outputs]
) -> None:
    """No output may be that of another file, be an input, or hide one from a later search."""
    every = [
        (to, kind, to.path(kind))
        for to, kinds in (*outputs, *earlier)
        for kind in kinds
        if not (kind == OBJECT_LAYER and "polygons" in kinds)  # they share a file by design
    ]
    of_frames = {_spelling(path.parent) for to, kind, path in every if to.has_frames(kind)}
    clashing = [
        f"{to.shot.path} -> {path}"
        for (to, kind, path), repeats in zip(
            every, _repeated([path for *_, path in every]), strict=True
        )
        if repeats
        or (_is_frame(path) and not to.has_frames(kind) and _spelling(path.parent) in of_frames)
    ]
    if clashing:
        raise InputError(f"These would share an output; rename them:{bullet_list(clashing)}")
    existing = {_identity(path) for *_, path in every if path.exists()}
    reserved = {(directory / name).resolve() for name in RESULT_FOLDERS}
    for path in (to.shot.path for to, _ in outputs):
        if path.exists() and _identity(path) in existing:
            raise InputError(f"An output would replace the input {path}. Choose another --output.")
        if not reserved.isdisjoint(path.resolve().parents):
            raise InputError(f"The input {path} lies where results go. Choose another --output.")


def _is_frame(path: Path) -> bool:
    return len(path.stem) >= 6 and path.stem.isdigit()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _spelling(path: Path) -> str:
    """Memory cards and macOS do not tell case or the spellings of an accent apart."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _repeated(paths: Sequence[Path]) -> list[bool]:
    keys = list(map(_spelling, paths))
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
