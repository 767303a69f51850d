"""Which classes are listed as objects."""

from collections.abc import Sequence

from eagle_d2.classes import find_name, name_key
from eagle_d2.errors import InputError

# What covers the ground and runs together. A name is judged by its last word, as in `dirt road`.
_COVER = {
    *("other", "background", "clutter", "sky", "water", "river", "lake", "sea", "snow", "ice"),
    *("road", "street", "asphalt", "pavement", "sidewalk", "path", "paving", "concrete", "gravel"),
    *("terrain", "ground", "soil", "dirt", "mud", "sand", "rock", "grass", "lawn", "field", "crop"),
    *("building", "roof", "wall", "fence", "tree", "forest", "vegetation", "bush", "hedge"),
}


def counted_classes(classes: Sequence[str], wanted: Sequence[str] | None) -> dict[int, str]:
    """Their names by class index. By default, all but what covers the ground."""
    if wanted is None:
        indices = [index for index, name in enumerate(classes) if not _is_cover(name)]
    else:
        indices = [
            _index(name, classes) for name in ([wanted] if isinstance(wanted, str) else wanted)
        ]
    if not indices:
        raise InputError(
            "Name the classes to list as objects, as with --objects. "
            f"The model has: {', '.join(classes)}."
        )
    return {index: classes[index] for index in sorted(indices)}


def _is_cover(name: str) -> bool:
    word = name_key(name).rpartition(" ")[2]
    return word in _COVER or word.removesuffix("s") in _COVER


def _index(name: str, classes: Sequence[str]) -> int:
    if (index := find_name(name, classes)) is None:
        raise InputError(
            f"There is no class {name!r} to list as objects. The model has: {', '.join(classes)}. "
            "For others, pass --classes too."
        )
    return index
