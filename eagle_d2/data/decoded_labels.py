"""Label files as Detectron2's tools expect them: one 8-bit class index a pixel.

Such a file has a name for `PathManager`, and is decoded by the frame's own reader when opened.
"""

import io
from typing import IO, Any

from detectron2.utils.file_io import PathHandler, PathManager
from PIL import Image

from eagle_d2.classes import ClassSet
from eagle_d2.storage import cached_file, digest, files_digest

from .frame import Frame

_SCHEME = "eagle-d2-labels://"
_NAMED: dict[str, tuple[Frame, ClassSet]] = {}


class _Name(str):
    """It takes its meaning along when pickled: with several GPUs, loader workers start afresh."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _name, (str(self), *_NAMED[self])


def _name(text: str, frame: Frame, classes: ClassSet) -> str:
    _NAMED[text] = frame, classes
    return _Name(text)


def name_labels(frames: list[Frame], classes: ClassSet) -> list[str]:
    """A name keeps its meaning, whichever classes are asked for later."""
    formats = {frame.label_format for frame in frames}
    meanings = {own: digest((own, classes))[:12] for own in formats}
    # A tool's file may hold the labels of many images.
    files = (frame.image if frame.drawn else frame.label for frame in frames)
    return [
        _name(f"{_SCHEME}{meanings[frame.label_format]}/{file}", frame, classes)
        for frame, file in zip(frames, files, strict=True)
    ]


def named_frame(name: str) -> Frame | None:
    """The frame whose labels have that name, if it is one of `name_labels`."""
    return _NAMED[name][0] if name in _NAMED else None


class _Handler(PathHandler):
    def _get_supported_prefixes(self) -> list[str]:
        return [_SCHEME]

    def _open(self, path: str, mode: str = "rb", *options: Any, **others: Any) -> IO[bytes]:
        if mode != "rb":
            raise io.UnsupportedOperation(f"{path} can only be read, as bytes.")
        frame, classes = _NAMED[path]
        labels, content = frame.read_labels(classes), io.BytesIO()
        assert labels is not None
        Image.fromarray(labels).save(content, "png", compress_level=1)
        content.seek(0)
        return content

    def _get_local_path(self, path: str, *options: Any, **others: Any) -> str:
        frame, _ = _NAMED[path]
        key = (path, files_digest([frame.image, str(frame.label)]))
        local = cached_file(
            "labels", key, ".png", lambda to: to.write_bytes(self._open(path).read())
        )
        return str(local)

    def _isfile(self, path: str, **others: Any) -> bool:
        return path in _NAMED

    _exists = _isfile


PathManager.register_handler(_Handler())
