"""C-Driving (Liu et al. 2020): BDD100K's frames by weather. Labels lie beside their images."""

from ..catalog import register_dataset
from ..dataset import Dataset, Layout
from .cityscapes import TRAIN_IDS

_COMPOUND = ("cloudy", "rainy", "snowy")


def _in_compound(name: str) -> bool:
    """Some copies keep the open domain in the compound's folder."""
    return name.startswith(_COMPOUND)


for split, folders in {
    "train": ["train/compound"],
    "val": ["val/compound"],
    "open": ["val/open/overcast", "val/compound/overcast"],
}.items():
    layouts = [
        Layout(
            top + folder,
            None if split == "train" else top + folder,
            TRAIN_IDS,
            label_suffix="_train_id",
            in_split=None if split == "open" else _in_compound,
        )
        for top in ("", "C-Driving/")
        for folder in folders
    ]
    register_dataset(Dataset(f"c_driving_{split}", "c_driving", layouts, conditions=_COMPOUND))
