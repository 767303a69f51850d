"""The classes of a run, and how each data set's own categories fall into them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from eagle_d2.errors import InputError

from .names import find_name, is_near_miss, name_key

IGNORE = 255
OTHER = "other"
IGNORED_CATEGORY = "ignore"

SIX_CLASSES = ("road", "building", "car", "tree", "terrain", "person")

# Categories that belong to a shared class under another name, by UAVid's definitions.
_SHARED_CLASS = {
    "lane marking": "road",
    "truck": "car",
    "bus": "car",
    "moving car": "car",
    "static car": "car",
    "vegetation": "tree",
    "low vegetation": "terrain",
    "rider": "person",
    "human": "person",
}


@dataclass(frozen=True)
class ClassSet:
    """The scored classes, followed by `other` if pixels of no scored class are to be learned.

    Names keep their spelling, but their case never matters.
    """

    scored: tuple[str, ...] = SIX_CLASSES
    add_other: bool = True
    withheld: tuple[str, ...] = ()  # classes whose labels are read as ignored

    def __post_init__(self) -> None:
        if not all(isinstance(name, str) and name.strip() for name in self.scored):
            raise InputError(f"DATASETS.CLASSES must hold names, but is {list(self.scored)}.")
        if IGNORED_CATEGORY in self.scored or (self.add_other and OTHER in self.scored):
            raise InputError(
                f"DATASETS.CLASSES must not list '{IGNORED_CATEGORY}', nor '{OTHER}', "
                "which DATASETS.ADD_OTHER appends."
            )
        if len(set(self.scored)) != len(self.scored):
            raise InputError(f"DATASETS.CLASSES repeats a name: {list(self.scored)}.")
        if not 2 <= len(self) < IGNORE:
            raise InputError(f"A run needs 2 to {IGNORE - 1} classes, but has {len(self)}.")

    def withholding(self, unseen: Sequence[str], names_known: bool) -> ClassSet:
        """Without the labels of these classes and, unless they are known, without their names."""
        names = tuple(
            name for name in self.scored if names_known or find_name(name, unseen) is None
        )
        return ClassSet(names, self.add_other, tuple(unseen))

    @property
    def names(self) -> tuple[str, ...]:
        """All that the network predicts, in index order."""
        return (*self.scored, OTHER) if self.add_other else self.scored

    def __len__(self) -> int:
        return len(self.names)

    @property
    def labelled(self) -> list[str]:
        """The scored classes whose labels are read."""
        return [name for name in self.scored if find_name(name, self.withheld) is None]

    def indices_of(self, names: Iterable[str]) -> list[int]:
        """Of those of these names that are classes, in index order."""
        keys = set(map(name_key, names))
        return [index for index, name in enumerate(self.names) if name_key(name) in keys]

    def index_of(self, category: str) -> int:
        """The class of the category's own name, else its shared class, else `other`."""
        if name_key(category) != IGNORED_CATEGORY:
            for name in (category, _SHARED_CLASS.get(name_key(category), category), OTHER):
                if find_name(name, self.withheld) is not None:
                    break
                if (index := find_name(name, self.names)) is not None:
                    return index
        return IGNORE

    def near_misses(self, categories: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each category that falls into no class, with a name that does and that it resembles."""
        listed = {name_key(category): category for category in categories}
        own = {name_key(name): name for name in (*self.names, *self.withheld)}
        known = own | {alias: alias for alias, name in _SHARED_CLASS.items() if name in own}
        # Two names that stand in one table are meant to differ.
        wanted = [name for key, name in known.items() if key not in listed] + [IGNORED_CATEGORY]
        for key, category in listed.items():
            if key not in known:
                yield from ((category, name) for name in wanted if is_near_miss(category, name))
