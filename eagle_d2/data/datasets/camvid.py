"""CamVid (Brostow et al. 2009): SegNet's 11-class form and the original 32-colour one."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ..catalog import Selection, register_dataset
from ..dataset import Dataset, Layout
from ..labels import Colour, LabelFormat

_ELEVEN_CLASSES = LabelFormat.from_names(
    ["sky", "building", "pole", "road", "sidewalk", "tree", "traffic sign", "fence", "car",
     "person", "rider", "ignore"]
)  # fmt: skip
_ELEVEN_CLASSES = replace(_ELEVEN_CLASSES, mixed=(("tree", "terrain"),))

_COLOURS: dict[str, list[Colour]] = {
    "road": [(128, 64, 128)],
    "lane marking": [(128, 0, 192), (192, 0, 64)],
    "building": [(128, 0, 0)],
    "car": [(64, 0, 128), (64, 128, 192)],
    "truck": [(192, 128, 192)],
    "tree": [(128, 128, 0)],
    "terrain": [(192, 192, 0)],
    "person": [(64, 64, 0), (192, 128, 64)],
    "rider": [(0, 128, 192)],
    "sidewalk": [(0, 0, 192)],
    "wall": [(64, 192, 0)],
    "fence": [(64, 64, 128)],
    "pole": [(192, 192, 128)],
    "traffic light": [(0, 64, 64)],
    "traffic sign": [(192, 128, 128)],
    "sky": [(128, 128, 128)],
    "train": [(192, 64, 128)],
    "motorcycle": [(192, 0, 192)],
    # Animal, CartLuggagePram, Misc_Text, OtherMoving, ParkingBlock, TrafficCone
    "other": [(64, 128, 64), (64, 0, 192), (128, 128, 64), (128, 64, 64), (64, 192, 128),
              (0, 0, 64)],
    # Void, Archway, Bridge, Tunnel, RoadShoulder
    "ignore": [(0, 0, 0), (192, 0, 128), (0, 128, 64), (64, 0, 64), (128, 128, 192)],
}  # fmt: skip
# A few of the original labels hold stray colours.
_THIRTY_TWO_COLOURS = LabelFormat(
    {colour: name for name, colours in _COLOURS.items() for colour in colours}, ignore_unknown=True
)


def _in_split(split: str, name: str) -> bool:
    """SegNet's split, by video and zero-padded frame number."""
    if Path(name).parent.name:  # subfolders belong to the other layouts
        return False
    video, _, frame = name.partition("_")
    if video == "Seq05VD" or (video == "0001TP" and frame >= "008550"):
        return split == "test"
    if video == "0016E5" and "07959" <= frame <= "08159":
        return split == "val"
    return split == "train"


def _layouts(split: str) -> list[Layout]:
    coloured = partial(Layout, label_format=_THIRTY_TWO_COLOURS, label_suffix="_L")
    in_split = partial(_in_split, split)
    return [
        Layout(split, f"{split}annot", _ELEVEN_CLASSES),
        Layout(f"CamVid/{split}", f"CamVid/{split}annot", _ELEVEN_CLASSES),
        coloured(split, f"{split}_labels"),
        coloured("701_StillsRaw_full", "LabeledApproved_full", in_split=in_split),
        coloured(".", ".", in_split=in_split),
    ]


for split in ("train", "val", "test"):
    register_dataset(Dataset(f"camvid_{split}", "camvid", _layouts(split)))


def _in_compound(scored: bool, name: str) -> bool:
    """Three videos, each cut in two: one part is the target, and the other is scored."""
    video, _, frame = name.partition("_")
    if video == "0006R0":  # SegNet does not divide it; ten seconds lie between these parts
        return frame >= "f03000" if scored else frame <= "f02700"
    return video != "Seq05VD" and _in_split("train", name) != scored


_SPLITS = ("camvid_train", "camvid_val", "camvid_test")
for name, scored in (("camvid_compound_train", False), ("camvid_compound_val", True)):
    keep, videos = partial(_in_compound, scored), ("0001TP", "0006R0", "0016E5")
    register_dataset(Selection(name, parts=_SPLITS, keep=keep, conditions=videos))
register_dataset(
    Selection("camvid_open", parts=_SPLITS, keep=lambda name: name.startswith("Seq05VD"))
)
