"""What a drone sees, in English words, and the trained classes in which each thing turns up."""

from collections.abc import Sequence
from typing import NamedTuple

from eagle_d2.classes import OTHER, find_name


class Thing(NamedTuple):
    words: tuple[str, ...]
    homes: tuple[int, ...]  # indices of trained classes; it belongs to the first


# Each class's own words, and then the things that it holds. `|` joins the words of one thing.
_OWN_WORDS = {
    "road": "road|street|asphalt road|highway|intersection",
    "building": "building|house|apartment building|roof|rooftop|tiled roof|metal roof|flat roof",
    "car": "car|vehicle",
    "tree": "tree|tree canopy|treetops|forest",
    "terrain": "terrain|grass|lawn|meadow|low vegetation|dry grass",
    "person": "person|people|pedestrian",
}
_THINGS = {
    ("road",): ("road markings", "crosswalk", "runway"),
    ("road", OTHER): ("bridge",),
    ("building",): ("facade",),
    ("building", OTHER): ("solar panel", "greenhouse"),
    ("car",): ("truck", "bus", "van", "tractor"),
    ("tree",): ("palm tree",),
    ("terrain",): ("farmland|field|crops",),
    ("terrain", "tree"): ("shrubs|bush|hedge",),
    (OTHER,): ("swimming pool", "sky|clouds", "fence", "street lamp", "tennis court", "snow"),
    (OTHER, "terrain"): (
        "water|river|lake|pond|sea", "bare soil|dirt|bare ground|dirt road|ploughed field",
        "sand|beach", "rocks", "gravel", "football pitch",
    ),
    (OTHER, "road"): (
        "pavement|sidewalk|footpath|paved square|courtyard", "parking lot", "railway",
    ),
    (OTHER, "building"): ("wall", "construction site", "rubble", "tent", "shipping container"),
    (OTHER, "car", "building"): ("boat|ship", "airplane", "train"),
    (OTHER, "person", "car"): ("motorcycle", "bicycle", "animal"),
}  # fmt: skip

# A broad word also stands for these, unless another name does.
BROAD_WORDS = {
    "vegetation": ("tree", "terrain"),
    "plants": ("tree", "terrain"),
    "water": ("swimming pool",),
    "pavement": ("parking lot",),
}
# These fit any blank patch, so they are never prompts.
VAGUE_WORDS = (OTHER, "terrain")
# Classes smaller than a text model's patch, which therefore speaks of their surroundings.
SMALL_CLASSES = ("car", "person")


def things_of(trained: Sequence[str]) -> list[Thing]:
    """Each trained class in its order, and then what they hold. No word occurs twice."""
    listed: list[tuple[str, tuple[str, ...]]]
    listed = [(_OWN_WORDS.get(name, name), (name,)) for name in trained]
    listed += [(words, homes) for homes, things in _THINGS.items() for words in things]
    things, taken = [], {*trained}
    for index, (words, homes) in enumerate(listed):
        own = trained[index : index + 1]
        new = (*own, *(word for word in words.split("|") if word not in taken))
        found = tuple(at for home in homes if (at := find_name(home, trained)) is not None)
        if new and found:
            things.append(Thing(new, found))
            taken.update(new)
    return things
