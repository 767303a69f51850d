"""The classes on which labels and predictions can be compared, when each has its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from eagle_d2.classes import IGNORE, IGNORED_CATEGORY, OTHER, ClassSet, find_name, name_key
from eagle_d2.classes.names import BACKGROUND
from eagle_d2.errors import InputError


@dataclass(frozen=True)
class CommonClasses:
    classes: ClassSet
    of_labels: dict[str, int]  # for each of their names, in order, its index among the classes
    of_predictions: dict[str, int]
    lacking: list[str]  # the labels' classes that cannot be predicted, and so are `other`

    @classmethod
    def of(
        cls, labelled: Sequence[str], predicted: Sequence[str], renamed: Mapping[str, str]
    ) -> Self:
        """`renamed` gives new names to classes of either side."""
        both = f"The labels have {', '.join(labelled)}; the predictions {', '.join(predicted)}."
        for old, new in renamed.items():
            if find_name(old, [*labelled, *predicted]) is None or not new.strip():
                raise InputError(f"--rename {old!r} {new!r} needs a class and a name. {both}")
        own, offered = (real_classes(names, renamed) for names in (labelled, predicted))
        if not own or not offered:
            raise InputError(f"There is no class to score. {both}")
        for name, similar in ClassSet(offered).near_misses(own):
            raise InputError(
                f"The labels' class {name!r} is not {similar!r}. If they are the same, pass "
                f"`--rename {name!r} {similar!r}`, and if not, `--rename {name!r} {OTHER}`."
            )
        # Either side may be the finer one, as with `car` beside `moving car` and `static car`.
        covered = {_class_in(name, own) for name in offered}
        scored = real_classes([at if at in covered else _class_in(at, offered) for at in own], {})
        if not scored:
            raise InputError(
                f"The labels and the predictions share no class. {both} If two names mean the "
                "same, pass `--rename OLD NEW`."
            )
        classes = ClassSet(scored)
        of_labels, of_predictions = (
            {name: classes.index_of(_new_name(name, renamed)) for name in names}
            for names in (labelled, predicted)
        )
        lacking = [name for name in own if _class_in(name, scored) == OTHER]
        return cls(classes, of_labels, of_predictions, lacking)

    def categories(self, indices: Mapping[str, int]) -> dict[str, list[str]]:
        """The names of one side that make up each class, and those that are left out."""
        names = dict(enumerate(self.classes.names)) | {IGNORE: IGNORED_CATEGORY}
        return {name: [own for own in indices if indices[own] == at] for at, name in names.items()}

    def notes(self) -> list[str]:
        notes = []
        if self.lacking:
            notes.append(
                f"The predictions have no class for {', '.join(self.lacking)}. Those labels count "
                f"as `{OTHER}`, and are in no mean. `--rename OLD NEW` joins two names."
            )
        for side, indices in (("labelled", self.of_labels), ("predicted", self.of_predictions)):
            notes += [
                f"What is {side} {' or '.join(members)} counts as {name}."
                for name, members in self.categories(indices).items()
                if name in self.classes.scored and [*map(name_key, members)] != [name_key(name)]
            ]
        return notes


def real_classes(names: Sequence[str], renamed: Mapping[str, str]) -> tuple[str, ...]:
    """By their new names, each once, and without the background and what is left out."""
    found: dict[str, str] = {}
    for name in (_new_name(name, renamed) for name in names):
        if name_key(name) not in (OTHER, BACKGROUND, IGNORED_CATEGORY):
            found.setdefault(name_key(name), name)
    return tuple(found.values())


def _new_name(name: str, renamed: Mapping[str, str]) -> str:
    return next((new for old, new in renamed.items() if name_key(old) == name_key(name)), name)


def _class_in(category: str, names: tuple[str, ...]) -> str:
    classes = ClassSet(names)
    return classes.names[classes.index_of(category)]
