"""Finding the images and videos among the files and folders that a user names."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from eagle_d2.errors import InputError

from .images import IMAGE_EXTENSIONS
from .video import VIDEO_EXTENSIONS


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


def find_footage(inputs: Sequence[Path], excluded: Collection[Path] = ()) -> Footage:
    """Folders are searched with their subfolders, less hidden and `excluded` ones."""
    footage = Footage()
    for given in dict.fromkeys(inputs):
        if given.is_dir():
            for path in _walk(given, {folder.resolve() for folder in excluded}, footage.problems):
                if (
                    path.suffix.lower() in IMAGE_EXTENSIONS | VIDEO_EXTENSIONS
                    and not path.is_fifo()
                ):
                    footage.shots.append(Shot(path, path.relative_to(given)))
                else:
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


def _walk(top: Path, visited: set[Path], problems: list[str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        problems.append(f"{error.filename}: {error.strerror}")

    for directory, subfolders, names in os.walk(top, onerror=note, followlinks=True):
        folder = Path(directory)
        visited.add(folder.resolve())  # links may form a loop
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith(".") and (folder / name).resolve() not in visited
        )
        yield from (folder / name for name in sorted(names) if not name.startswith("."))
