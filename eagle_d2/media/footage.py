"""Finding the images and videos among the files and folders that a user names."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from eagle_d2.errors import InputError

from .opening import IMAGE_EXTENSIONS

VIDEO_EXTENSIONS = frozenset(
    {
        ".mp4", ".mov", ".m4v", ".3gp", ".avi", ".mkv", ".webm", ".ts", ".mts", ".m2ts", ".mpg",
        ".mpeg", ".wmv",
    }
)  # fmt: skip
# By these a folder of results is known, wherever it has been moved.
CLASSES_FILE, AREAS_FILE = "classes.json", "areas.csv"
RESULT_FOLDERS = frozenset(
    {"ids", "colour", "overlay", "confidence", "uavid", "polygons", "labelme", "coco", "previews"}
)
_SIDECARS = (".tfw", ".jgw", ".pgw", ".wld", ".prj", ".ovr", ".msk", ".aux.xml")


@dataclass(frozen=True)
class Shot:
    """An image or a video."""

    path: Path
    name: Path  # below the folder that the user named, or the file's own name

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_EXTENSIONS


@dataclass
class Footage:
    shots: list[Shot] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)  # other kinds of file
    problems: list[str] = field(default_factory=list)


def find_footage(inputs: Sequence[Path]) -> Footage:
    """Folders are searched with their subfolders, less hidden ones and earlier results."""
    footage = Footage()
    for given in dict.fromkeys(inputs):
        if given.is_dir():
            for path in walk(given, footage.problems):
                if (
                    path.suffix.lower() in IMAGE_EXTENSIONS | VIDEO_EXTENSIONS
                    and not path.is_fifo()
                ):
                    footage.shots.append(Shot(path, path.relative_to(given)))
                elif not path.name.lower().endswith(_SIDECARS):
                    footage.skipped.append(path)
        elif given.is_file():
            footage.shots.append(Shot(given, Path(given.name)))
        else:
            raise InputError(f"{given}: no such file or folder")
    if not footage.shots:
        raise InputError(
            f"No image or video in {', '.join(map(str, inputs))}. The known extensions are: "
            + " ".join(sorted(IMAGE_EXTENSIONS | VIDEO_EXTENSIONS))
        )
    return footage


def _holds_results(files: Collection[str]) -> bool:
    return CLASSES_FILE in files and AREAS_FILE in files


def walk(top: Path, problems: list[str]) -> Iterator[Path]:
    """Each file below it, less hidden ones and results. No folder is entered twice."""

    def note(error: OSError) -> None:
        problems.append(f"{error.filename}: {error.strerror}")

    def is_new(folder: Path) -> bool:
        real = folder.resolve()
        # A link that leads upwards is a loop. What lies within `top` is reached by its own name.
        leads_up = any(at.is_relative_to(real) for at in (real_top, folder.parent.resolve()))
        within = real.is_relative_to(real_top) and not any(
            part.startswith(".") for part in real.relative_to(real_top).parts
        )
        if real in entered or (folder.is_symlink() and (leads_up or within)):
            return False
        entered.add(real)
        return True

    real_top = top.resolve()
    entered, among_results = {real_top}, set[Path]()
    for directory, subfolders, names in os.walk(top, onerror=note, followlinks=True):
        folder, written = Path(directory), RESULT_FOLDERS if _holds_results(names) else ()
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not name.startswith(".") and name not in written and is_new(folder / name)
        ]
        paths = [folder / name for name in sorted(names) if not name.startswith(".")]
        if _holds_results(names) or folder.parent in among_results:
            among_results.add(folder)
            paths = [path for path in paths if not _is_result(path)]
        yield from paths


def _is_result(path: Path) -> bool:
    if path.suffix != ".mp4":
        return path.suffix in (".json", ".csv", ".html")
    from .video import is_overlay  # FFmpeg takes a moment to load

    return is_overlay(path)
