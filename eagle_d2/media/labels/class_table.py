"""The classes that label files name, numbered as they are met and put in order at the end."""

import unicodedata
from collections.abc import Iterable

from eagle_d2.classes import IGNORE, OTHER, name_key
from eagle_d2.classes.names import BACKGROUND
from eagle_d2.classes.palette import Colour

MOST_CLASSES = IGNORE - 2  # one more is kept for `other`
_UNKNOWN = frozenset({"ignore", "ignored", "void", "unlabeled", "unlabelled"})


class ClassTable:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.colours: dict[int, Colour | None] = {}  # of those that a format lists, in its order
        self._indices: dict[str, int] = {}

    def label(self, name: str) -> int:
        """The index that marks of this class are to carry."""
        name = " ".join(unicodedata.normalize("NFC", name).split())
        if not name or any(unicodedata.category(mark) in ("Cc", "Cs") for mark in name):
            raise ValueError(f"{name!r} is no name for a class")
        word = name_key(name).strip("_")  # as in `__ignore__`
        if word in _UNKNOWN:
            return IGNORE
        name = OTHER if word in (BACKGROUND, OTHER) else name
        if name_key(name) not in self._indices:
            if len(self.names) == MOST_CLASSES:
                raise ValueError(f"it brings the classes to over {MOST_CLASSES}")
            self._indices[name_key(name)] = len(self.names)
            self.names.append(name)
        return self._indices[name_key(name)]

    def declare(self, name: str, colour: Colour | None = None) -> int:
        """As `label`, for a format that lists its classes."""
        label = self.label(name)
        self.colours[label] = self.colours.get(label) or colour
        return label

    def in_order(self, labels: Iterable[int]) -> list[int]:
        """Listed classes as they were listed, then the rest by name, and `other` last."""
        places = {label: place for place, label in enumerate(self.colours)}
        return sorted(
            {*labels} - {IGNORE},
            key=lambda at: (
                self.names[at] == OTHER,
                places.get(at, IGNORE),
                name_key(self.names[at]),
            ),
        )
