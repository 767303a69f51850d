"""A draft ends in a checksum of itself, by which it is known whether someone has changed it."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

DESCRIPTION = "A model-labelled draft, made by eagle_d2"
_ENDING = ',\n"draft_checksum": "{}"}}\n'
_READ_AT_ONCE = 2**20


def write_sealed(path: Path, members: Iterable[str]) -> None:
    """A JSON object, from the text between its braces, which may come in any pieces."""
    checksum = hashlib.sha256(b"{")
    with path.open("wb") as file:
        file.write(b"{")
        for text in map(str.encode, members):
            checksum.update(text)
            file.write(text)
        file.write(_ENDING.format(checksum.hexdigest()).encode())


def is_users_work(path: Path) -> bool:
    """Whether there is a file that is not as `write_sealed` left it."""
    checksum = hashlib.sha256()
    try:
        with path.open("rb") as file:
            left = path.stat().st_size - len(_ENDING.format(checksum.hexdigest()))
            while left > 0 and (block := file.read(min(left, _READ_AT_ONCE))):
                checksum.update(block)
                left -= len(block)
            return file.read() != _ENDING.format(checksum.hexdigest()).encode()
    except FileNotFoundError, NotADirectoryError:
        return False
    except OSError:  # it cannot be shown to be unchanged
        return True
