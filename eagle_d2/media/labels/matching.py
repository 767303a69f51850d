"""Which picture a label file means by a name, which may be a path on another machine."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from eagle_d2.classes import name_key

from ..footage import Shot
from ..opening import IMAGE_EXTENSIONS


class NoFit(Exception):
    """These labels are left out, and the message says why."""


class PictureIndex:
    def __init__(self, shots: Iterable[Shot]) -> None:
        self._by_stem: dict[str, list[Shot]] = defaultdict(list)
        for shot in shots:
            self._by_stem[name_key(shot.path.stem)].append(shot)

    def find(self, *names: str) -> Shot:
        """By the first name that fits. Folders and the extension only decide between namesakes."""
        for name in names:
            path = PurePosixPath(os.path.normpath(name.replace("\\", "/")))
            stem = path.stem if path.suffix.lower() in IMAGE_EXTENSIONS else path.name
            if shots := self._by_stem.get(name_key(stem)):
                fits = [_likeness(path, shot) for shot in shots]
                best = [shot for shot, fit in zip(shots, fits, strict=True) if fit == max(fits)]
                if len(best) > 1:
                    raise NoFit(f"could be of {best[0].path} or of {best[1].path}")
                return best[0]
        shown = re.split(r"[\\/]", names[0])[-1]
        raise NoFit(f"the footage has no image {shown}")


def _likeness(path: PurePosixPath, shot: Shot) -> tuple[int, int, bool]:
    """The folders that they end in, those that they share at all, and their extensions."""
    given, own = (
        [name_key(part) for part in reversed(at.parent.parts)]
        for at in (path, PurePosixPath(os.path.abspath(shot.path)))
    )
    common_end = len(os.path.commonprefix([given, own]))
    return common_end, len({*given} & {*own}), path.suffix.lower() == shot.path.suffix.lower()
