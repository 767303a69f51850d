"""Which picture a label file means by a name, which may be a path on another machine."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from eagle_d2.classes import name_key

from ..footage import Shot
from ..opening import IMAGE_EXTENSIONS

_ROBOFLOW_ENDING = re.compile(r"(_(jpe?g|png|tiff?|bmp|webp|heic))?\.rf\.[0-9a-z]+$")

# Whether the name is its own, the folders that both end in, those that they share at all, and
# whether their extensions agree.
Likeness = tuple[bool, int, int, bool]


class NoFit(Exception):
    """These labels are left out, and the message says why."""


class Match(NamedTuple):
    shot: Shot
    name: str = ""  # by which the labels called it
    likeness: Likeness = (True, 0, 0, True)


class PictureIndex:
    def __init__(self, shots: Iterable[Shot], knows_copies: bool = True) -> None:
        """With `knows_copies`, Roboflow's name for its copy of a picture stands for the picture."""
        self._knows_copies = knows_copies
        self._by_stem: dict[str, list[Shot]] = defaultdict(list)
        self._by_copy: dict[str, list[Shot]] = defaultdict(list)
        for shot in shots:
            self._by_stem[name_key(shot.path.stem)].append(shot)
            self._by_copy[_letters(shot.path.stem)].append(shot)

    def has(self, stem: str) -> bool:
        return bool(self._by_stem.get(name_key(stem)))

    def find(self, *names: str | Path, hints: Iterable[str] = ()) -> Match:
        """By the first name that fits. Folders and the extension only decide between namesakes.

        `hints` are words that may be folders of the picture, as `train`.
        """
        paths = [PurePosixPath(os.path.normpath(str(name).replace("\\", "/"))) for name in names]
        for path in paths:
            stem = name_key(path.stem if path.suffix.lower() in IMAGE_EXTENSIONS else path.name)
            shots = own = self._by_stem.get(stem)
            if not own and (ending := _ROBOFLOW_ENDING.search(stem)):
                shots = self._by_copy.get(_letters(stem[: ending.start()]))
                if shots and not self._knows_copies:
                    raise NoFit(
                        f"is of a cropped, padded or augmented copy of {shots[0].path}. Give the "
                        "export's own images as the footage"
                    )
            if shots and len(shots) > 1 and path.is_absolute():  # it may lead there through a link
                real = os.path.realpath(path)
                shots = [at for at in shots if os.path.realpath(at.path) == real][:1] or shots
            if shots:
                fits = [(bool(own), *_likeness(path, shot, hints)) for shot in shots]
                best = [shot for shot, fit in zip(shots, fits, strict=True) if fit == max(fits)]
                if len(best) > 1:
                    raise NoFit(f"could be of {best[0].path} or of {best[1].path}")
                return Match(best[0], str(path.with_name(stem)), max(fits))
        raise NoFit(f"the footage has no image {paths[-1].name}")


def _letters(stem: str) -> str:
    """Roboflow writes hyphens for spaces, dots and brackets."""
    return re.sub(r"\W+", "-", name_key(stem)).strip("-")


def _likeness(path: PurePosixPath, shot: Shot, hints: Iterable[str]) -> tuple[int, int, bool]:
    given, own = (
        [name_key(part) for part in reversed(at.parent.parts)]
        for at in (path, Path(os.path.abspath(shot.path)))
    )
    return (
        len(os.path.commonprefix([given, own])),  # noqa: RUF071, as they are lists of names
        len({*given, *map(name_key, hints)} & {*own}),
        path.suffix.lower() == shot.path.suffix.lower(),
    )
