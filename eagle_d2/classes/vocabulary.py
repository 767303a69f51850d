"""Classes named in words, as a user lists them on a command line or in a file."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from eagle_d2.errors import InputError

from .class_lists import SYNTAX, ClassList, read_entries
from .class_set import IGNORE, IGNORED_CATEGORY, OTHER
from .names import find_name, is_latin, name_key

MOST_WORDS = 2000
NO_OTHER = "no other"  # in a user's list, it keeps `other` from being added


@dataclass(frozen=True)
class Vocabulary:
    words: tuple[tuple[str, ...], ...]  # for each class its name, and then any synonyms

    @classmethod
    def of(cls, names: Iterable[str]) -> Self:
        return cls(tuple((name,) for name in names))

    @classmethod
    def parse(cls, classes: ClassList, source: str = "The classes") -> Self:
        """Just those that are listed. `source` names the list in messages."""
        entries, source = read_entries(classes, source)
        return cls(tuple(map(_words, entries)))._checked(source)

    @classmethod
    def requested(cls, classes: ClassList) -> Self:
        """Those that a user asks for, and then `other`, unless the list has it or declines it."""
        entries, source = read_entries(classes, "The classes")
        given = [*map(_words, entries)]
        kept = [words for words in given if name_key("|".join(words)) != NO_OTHER]
        if not kept:
            raise InputError(f"{source}: no class is named. {SYNTAX}")
        if kept == given and not any(OTHER in words for words in kept):
            kept.append((OTHER,))
        return cls(tuple(kept))._checked(source)

    def in_english(self, trained: Sequence[str]) -> Vocabulary:
        """For an English text encoder: without words in other scripts, unless it trained on them.

        A trained class is spelled as it was trained.
        """
        classes = []
        for words in self.words:
            readable = [
                word if index is None else trained[index]
                for word in words
                if (index := find_name(word, trained)) is not None or is_latin(word)
            ]
            if not readable:
                raise InputError(
                    f"This model reads only English, and would not find {words[0]!r}. Give the "
                    f"class in English, or add an English synonym, as in `{words[0]}|road`."
                )
            classes.append(tuple(readable))
        return Vocabulary(tuple(classes))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(words[0] for words in self.words)

    def __len__(self) -> int:
        return len(self.words)

    def _checked(self, source: str) -> Self:
        words = [word for synonyms in self.words for word in synonyms]
        if not 2 <= len(self) < IGNORE or len(words) > MOST_WORDS:
            raise InputError(
                f"{source}: there must be 2 to {IGNORE - 1} classes of at most {MOST_WORDS} words "
                f"in all, but there are {len(self)} of {len(words)}. {SYNTAX}"
            )
        if not all(self.words):
            raise InputError(f"{source}: a class has no name.")
        for word in words:
            if any(unicodedata.category(mark) == "Cc" for mark in word):
                raise InputError(f"{source}: {word!r} holds a control code.")
        seen = set()
        for synonyms in self.words:
            for word in dict.fromkeys(map(name_key, synonyms)):
                if word in seen:
                    raise InputError(f"{source}: {word!r} is given for two classes.")
                seen.add(word)
        if IGNORED_CATEGORY in map(name_key, self.names):
            raise InputError(f"{source}: call the class {IGNORED_CATEGORY!r} `{OTHER}`.")
        return self


def _words(entry: str | Sequence[str]) -> tuple[str, ...]:
    given = entry.split("|") if isinstance(entry, str) else entry
    words = (" ".join(unicodedata.normalize("NFC", word).split()) for word in given)
    return tuple(dict.fromkeys(OTHER if word.lower() == OTHER else word for word in words if word))
