"""Classes named in words, as a user lists them on a command line or in a file."""

import csv
import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from eagle_d2.errors import InputError

from .class_set import IGNORE, IGNORED_CATEGORY, OTHER

MOST_WORDS = 2000
_SYNTAX = "Separate classes by commas or put one on each line, and join synonyms with |."

# A list as text, a text file, or classes that are each a text or a sequence of synonyms.
ClassList = str | os.PathLike[str] | Sequence[str | Sequence[str]]


@dataclass(frozen=True)
class Vocabulary:
    words: tuple[tuple[str, ...], ...]  # for each class its name, and then any synonyms

    @classmethod
    def of(cls, names: Iterable[str]) -> Self:
        return cls(tuple((name,) for name in names))

    @classmethod
    def parse(cls, classes: ClassList, source: str = "The classes") -> Self:
        """`source` names the list in messages."""
        if isinstance(classes, os.PathLike) or (isinstance(classes, str) and _is_file(classes)):
            source, classes = str(classes), _read(Path(classes))
        entries = _split(classes, source) if isinstance(classes, str) else classes
        vocabulary = cls(tuple(_words(entry) for entry in entries))
        vocabulary._check(source)
        return vocabulary

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(words[0] for words in self.words)

    def __len__(self) -> int:
        return len(self.words)

    def _check(self, source: str) -> None:
        words = [word for synonyms in self.words for word in synonyms]
        if not 2 <= len(self) < IGNORE or len(words) > MOST_WORDS:
            raise InputError(
                f"{source}: there must be 2 to {IGNORE - 1} classes of at most {MOST_WORDS} words "
                f"in all, but there are {len(self)} of {len(words)}. {_SYNTAX} "
                f"`{OTHER}` takes what no name fits."
            )
        if not all(self.words):
            raise InputError(f"{source}: a class has no name.")
        seen = set()
        for synonyms in self.words:
            for word in dict.fromkeys(map(str.casefold, synonyms)):
                if word in seen:
                    raise InputError(f"{source}: {word!r} is given for two classes.")
                seen.add(word)
        if IGNORED_CATEGORY in self.names:
            raise InputError(f"{source}: call the class {IGNORED_CATEGORY!r} `{OTHER}`.")


def _is_file(text: str) -> bool:
    """One word makes no list, so it is no loss to take it for a file's name."""
    return os.path.isfile(text) or ("," not in text and text.lower().endswith((".txt", ".csv")))


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error


def _split(text: str, source: str) -> list[str]:
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line.startswith(("#", "```", "sep=")):  # a comment, Markdown's fence, Excel's hint
            continue
        if any(mark in ";\t" or unicodedata.category(mark) == "Cc" for mark in line):
            raise InputError(
                f"{source}, line {number}: holds a semicolon, a tab or a control code. {_SYNTAX}"
            )
        try:
            cells = next(csv.reader([line], skipinitialspace=True, strict=True), [])
        except csv.Error as error:
            raise InputError(f"{source}, line {number}: {error}.") from error
        if cells := [cell for cell in cells if cell.strip()]:
            rows[number] = cells
    for number, cells in rows.items():
        if len(rows) > 1 and len(cells) > 1:
            raise InputError(
                f"{source}, line {number}: {', '.join(cells)} could be classes or synonyms. "
                + _SYNTAX
            )
    return [cell for cells in rows.values() for cell in cells]


def _words(entry: str | Sequence[str]) -> tuple[str, ...]:
    given = entry.split("|") if isinstance(entry, str) else entry
    words = (" ".join(unicodedata.normalize("NFC", word).split()) for word in given)
    return tuple(dict.fromkeys(OTHER if word.lower() == OTHER else word for word in words if word))
