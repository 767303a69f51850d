"""Cityscapes (Cordts et al. 2016), and its two numberings, which other data sets borrow."""

from eagle_d2.classes import IGNORE, IGNORED_CATEGORY

from ..catalog import register_dataset
from ..dataset import Dataset, Layout
from ..labels import LabelFormat

# By id, in the order of the train ids.
_CATEGORIES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole",
    19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky",
    24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train",
    32: "motorcycle", 33: "bicycle",
}  # fmt: skip

# Ids without a train id are ignored, so that both numberings give one mask. GTA5 adds id 34.
IDS = LabelFormat({value: _CATEGORIES.get(value, IGNORED_CATEGORY) for value in range(35)})
TRAIN_IDS = LabelFormat.from_names(list(_CATEGORIES.values()), ignored=[IGNORE])

for split in ("train", "val", "test"):
    labels = None if split == "test" else f"gtFine/{split}"
    layout = Layout(f"leftImg8bit/{split}", labels, IDS, "_leftImg8bit", "_gtFine_labelIds")
    register_dataset(Dataset(f"cityscapes_{split}", "cityscapes", [layout]))
