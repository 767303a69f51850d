"""When two class names are the same, and when one looks like a slip for the other."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

BACKGROUND = "background"  # as labelling tools call `other`


def name_key(name: str) -> str:
    """The same for names that differ only in case or spacing."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def find_name(name: str, names: Sequence[str]) -> int | None:
    """Its position. The exact spelling comes first, as old models may have two that differ so."""
    if name in names:
        return names.index(name)
    key = name_key(name)
    return next((index for index, own in enumerate(names) if name_key(own) == key), None)


def same_names(first: Iterable[str], second: Iterable[str]) -> bool:
    """And in the same order."""
    return [*map(name_key, first)] == [*map(name_key, second)]


def is_near_miss(first: str, second: str) -> bool:
    """Whether two names differ only by a plural, by punctuation or by a slip of one letter."""
    if name_key(first) == name_key(second):
        return False
    short, long = sorted((re.sub(r"[\W_]", "", name_key(n)) for n in (first, second)), key=len)
    if long in (short, f"{short}s", f"{short}es", f"{short.removesuffix('y')}ies"):
        return True
    # Short words that differ by a letter, as truck and track do, are different words.
    return (
        len(long) - len(short) <= 1
        and len(long) > 5
        and re.findall(r"\d+", short) == re.findall(r"\d+", long)
        and difflib.SequenceMatcher(None, short, long).ratio() >= 0.85
    )


def is_latin(name: str) -> bool:
    """Whether it has letters, and all of them are of the Latin script."""
    letters = [mark for mark in unicodedata.normalize("NFKC", name) if mark.isalpha()]
    return bool(letters) and all("LATIN" in unicodedata.name(mark, "") for mark in letters)
