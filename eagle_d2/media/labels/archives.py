"""Zip files, in which CVAT and Roboflow hand over their exports."""

import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from eagle_d2.errors import InputError
from eagle_d2.storage import cached_folder, files_digest

from ..footage import VIDEO_EXTENSIONS

MOST_GIGABYTES = 8
_FOOTAGE = (".jpg", ".jpeg", *VIDEO_EXTENSIONS)


def unpacked(path: Path) -> Path:
    """A folder of the same name in the cache, without the photos and videos."""
    folder = cached_folder("archives", files_digest([str(path)])) / path.name
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _extract(path, partial := Path(scratch, path.name))
            with suppress(OSError):  # another process has been quicker
                partial.rename(folder)
    return folder


def _extract(path: Path, folder: Path) -> None:
    folder.mkdir()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                at for at in archive.infolist() if not at.filename.lower().endswith(_FOOTAGE)
            ]
            if sum(member.file_size for member in members) > MOST_GIGABYTES * 1e9:
                raise InputError(f"{path}: holds over {MOST_GIGABYTES} GB. Unpack it yourself.")
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # as PowerShell writes them
                if not member.filename.startswith("__MACOSX/"):
                    archive.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{path}: cannot be unpacked ({error})") from error
