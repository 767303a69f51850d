"""KITTI semantics (Alhaija, Geiger et al.)."""

from ..catalog import register_dataset
from ..dataset import Dataset, Layout
from .cityscapes import IDS

for split, layout in {
    "train": Layout("training/image_2", "training/semantic", IDS),
    "test": Layout("testing/image_2"),
}.items():
    register_dataset(Dataset(f"kitti_semantics_{split}", "kitti_semantics", [layout]))
