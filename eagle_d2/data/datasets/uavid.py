"""UAVid (Lyu et al. 2020): the official release, its 960x540 copy, and `uavid_small`."""

from eagle_d2.classes import IGNORE
from eagle_d2.classes.palette import UAVID_COLOURS

from ..catalog import register_dataset
from ..dataset import DRONE_VIEW, Dataset, Layout
from ..labels import LabelFormat

_OFFICIAL = LabelFormat({colour: name for name, colour in UAVID_COLOURS.items()})
# Building blended with tree, or low vegetation with clutter, gives the colour of a human.
_RESIZED = LabelFormat(
    _OFFICIAL.categories, colour_tolerance=24, blend_categories=("human",), ignore_unknown=True
)
_INDEXED = LabelFormat.from_names(list(UAVID_COLOURS), ignored=[IGNORE])


def _layouts(split: str) -> list[Layout]:
    toolkit_name = "valid" if split == "val" else split
    folders = {
        f"uavid_{split}/seq*": _OFFICIAL,
        f"uavid_v1.5_official_release_image/uavid_{split}/seq*": _OFFICIAL,
        f"{toolkit_name}/seq*": _OFFICIAL,
        f"{split}_data": _RESIZED,
        f"modified_uavid_dataset/{split}_data": _RESIZED,
    }
    return [
        Layout(f"{folder}/Images", None if split == "test" else f"{folder}/Labels", label_format)
        for folder, label_format in folders.items()
    ]


for split in ("train", "val", "test"):
    register_dataset(Dataset(f"uavid_{split}", "uavid", _layouts(split), DRONE_VIEW))
for split in ("train", "dev", "unlabelled"):
    layout = Layout(
        f"{split}/images", None if split == "unlabelled" else f"{split}/labels", _INDEXED
    )
    register_dataset(Dataset(f"uavid_small_{split}", "uavid_small", [layout], DRONE_VIEW))
