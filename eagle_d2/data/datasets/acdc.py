"""ACDC (Sakaridis, Dai and Van Gool 2021). Its clear-weather reference views are left out."""

from ..catalog import register_dataset
from ..dataset import Dataset, Layout
from .cityscapes import TRAIN_IDS

_CONDITIONS = ("fog", "night", "rain", "snow")
_FOLDERS = (
    ("rgb_anon/*", "gt/*"),
    ("rgb_anon_trainvaltest/rgb_anon/*", "gt_trainval/gt/*"),
    ("rgb_anon", "gt"),  # DAFormer's flattened tree, which no longer tells the conditions
)

for split in ("train", "val", "test"):
    layouts = [
        Layout(
            f"{images}/{split}",
            None if split == "test" else f"{labels}/{split}",
            TRAIN_IDS,
            "_rgb_anon",
            "_gt_labelTrainIds",
        )
        for images, labels in _FOLDERS
    ]
    register_dataset(Dataset(f"acdc_{split}", "acdc", layouts, conditions=_CONDITIONS))
