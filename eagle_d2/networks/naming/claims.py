"""Which of a user's names takes each trained class, and which compete for parts of it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import OTHER, Vocabulary, find_name, name_key

from .lexicon import BROAD_WORDS, SMALL_CLASSES, VAGUE_WORDS, Thing, things_of

_SAME_MEANING = 0.4  # the least cosine of a translation or a synonym; unrelated words stay below
# Odds in a trained class, against those of that class's own words:
_AWAY = 0.05  # of a thing that is not at home in it
_UNASKED = 0.2  # of a thing that it holds, if no name asks for that
_UNKNOWN = 0.3  # of a name that the lexicon lacks


class Claim(NamedTuple):
    name: int  # its index in the vocabulary
    words: tuple[str, ...]  # the one that fits a place best speaks for it there
    odds: tuple[float, ...]  # in each trained class, against the other claims


class _Reading(NamedTuple):
    name: int
    word: str  # as given
    meaning: str | None  # the lexicon's word for it
    is_kind: bool  # a narrower thing than its meaning, as "dead tree" is


def find_claims(
    vocabulary: Vocabulary, trained: Sequence[str], embed: Callable[[str], Tensor]
) -> list[Claim]:
    """Every trained class has at least one. `embed` gives a bare word's vector."""
    words = [word for synonyms in vocabulary.words for word in synonyms]
    if all(find_name(word, (*trained, OTHER)) is not None for word in words):
        # Trained names alone need no text model, unless a class is left to no name.
        claims = [
            Claim(taker, (name,), _only(index, trained))
            for index, name in enumerate(trained)
            if (taker := _holder(vocabulary, name, OTHER)) is not None
        ]
        if len(claims) == len(trained):
            return claims
    return _Claims(vocabulary, trained, embed).listed()


def sole_takers(claims: Sequence[Claim]) -> list[int] | None:
    """The name that takes each trained class whole. None if two names contest any."""
    takers = [
        {claim.name for claim, odds in zip(claims, column, strict=True) if odds}
        for column in zip(*(claim.odds for claim in claims), strict=True)
    ]
    return None if any(len(names) > 1 for names in takers) else [*map(set.pop, takers)]


class _Claims:
    def __init__(
        self, vocabulary: Vocabulary, trained: Sequence[str], embed: Callable[[str], Tensor]
    ) -> None:
        self.trained, self.things = trained, things_of(trained)
        self.other = _holder(vocabulary, OTHER)
        self.thing_of = {word: thing for thing in self.things for word in thing.words}
        self.known = [*dict.fromkeys([*self.thing_of, *BROAD_WORDS])]
        given = [(name, word) for name, words in enumerate(vocabulary.words) for word in words]
        vectors = {word: embed(word) for word in (*self.known, *(word for _, word in given))}
        common = torch.stack([vectors[word] for word in self.known]).mean(0)
        self.vectors = {word: F.normalize(own - common, dim=0) for word, own in vectors.items()}
        self.readings = [self._read(name, word) for name, word in given]

    def listed(self) -> list[Claim]:
        whole = [reading for reading in self.readings if not reading.is_kind]
        holders = self._holders(whole)
        takers = [holders.get(name, self.other) for name in self.trained]
        claims: dict[tuple[int, tuple[float, ...]], list[str]] = defaultdict(list)
        for word, thing in self.thing_of.items():
            for home in thing.homes if word not in VAGUE_WORDS else ():
                # A class's taker also speaks for all in it that no other name has asked for.
                if (taker := takers[home]) is not None and holders.get(word, taker) == taker:
                    odds = _only(home, self.trained, 1 if word in holders else _UNASKED)
                    claims[taker, odds].append(word)
        for word, holder in holders.items():
            if holder != takers[self.thing_of[word].homes[0]] and word not in VAGUE_WORDS:
                claims[holder, self._odds(self.thing_of[word])].append(word)
        for name, word, meaning, is_kind in self.readings:
            # Beside "grass", "weeds" is no mere synonym of it.
            has_rival = any(own.meaning == meaning and own.name != name for own in whole)
            speaks = has_rival and word != meaning
            if meaning is None or is_kind or speaks or name not in holders.values():
                claims[name, self._odds(self.thing_of.get(meaning or ""))].append(word)
        # With no `other`, a class that no name takes goes to whichever fits it best.
        free = [float(taker is None) for taker in takers]
        return [
            Claim(name, tuple(words), tuple(map(max, odds, free)))
            for (name, odds), words in claims.items()
        ]

    def _read(self, name: int, word: str) -> _Reading:
        if (index := find_name(word, self.known)) is not None:
            return _Reading(name, word, self.known[index], False)
        last = name_key(word).rpartition(" ")[2]
        for noun in (last, last.removesuffix("s")) if " " in word else ():
            if (index := find_name(noun, self.known)) is not None:
                return _Reading(name, word, self.known[index], True)
        nearest = max(self.known, key=lambda known: self._cosine(word, known))
        alike = self._cosine(word, nearest) >= _SAME_MEANING and nearest != OTHER
        return _Reading(name, word, nearest if alike else None, False)

    def _holders(self, whole: list[_Reading]) -> dict[str, int]:
        """The name that each word of the lexicon goes to, if any asks for that thing."""
        asking: dict[Thing, list[_Reading]] = defaultdict(list)
        for reading in whole:
            if reading.meaning in self.thing_of:
                asking[self.thing_of[reading.meaning]].append(reading)
        for reading in whole:
            for word in BROAD_WORDS.get(reading.meaning or "", ()):
                if word in self.thing_of:
                    asking.setdefault(self.thing_of[word], [reading])
        return {
            word: max(readings, key=lambda reading: self._fit(reading, word)).name
            for thing, readings in asking.items()
            for word in thing.words
        }

    def _fit(self, reading: _Reading, word: str) -> tuple[float, float]:
        """By its meaning first, so that a translation gets what the English word gets."""
        return self._cosine(reading.meaning or word, word), self._cosine(reading.word, word)

    def _cosine(self, first: str, second: str) -> float:
        return float(self.vectors[first] @ self.vectors[second])

    def _odds(self, thing: Thing | None) -> tuple[float, ...]:
        if thing is None:
            return tuple(_AWAY if name in SMALL_CLASSES else _UNKNOWN for name in self.trained)
        is_class = thing in self.things[: len(self.trained)]  # the head knows those better
        return tuple(
            1.0 if index in thing.homes else 0.0 if is_class or name in SMALL_CLASSES else _AWAY
            for index, name in enumerate(self.trained)
        )


def _holder(vocabulary: Vocabulary, *words: str) -> int | None:
    """The name that has the first of these words that any has."""
    for word in words:
        for name, own in enumerate(vocabulary.words):
            if find_name(word, own) is not None:
                return name
    return None


def _only(index: int, trained: Sequence[str], odds: float = 1) -> tuple[float, ...]:
    return tuple(float(odds * (other == index)) for other in range(len(trained)))
