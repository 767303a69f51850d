"""SYNTHIA-RAND-CITYSCAPES (Ros et al. 2016)."""

from ..catalog import register_dataset
from ..dataset import Dataset, Layout
from ..labels import LabelFormat

_CATEGORIES = (
    "ignore", "sky", "building", "road", "sidewalk", "fence", "vegetation", "pole", "car",
    "traffic sign", "person", "bicycle", "motorcycle", "ignore", "ignore", "traffic light",
    "terrain", "rider", "truck", "bus", "train", "wall", "lane marking",
)  # fmt: skip
_FORMAT = LabelFormat(dict(enumerate(_CATEGORIES)), id_channel=0)

_LAYOUTS = [
    Layout(f"{top}RGB", f"{top}GT/LABELS", _FORMAT, depth=(f"{top}Depth/Depth", f"{top}Depth"))
    for top in ("RAND_CITYSCAPES/", "")
]
register_dataset(Dataset("synthia_train", "synthia", _LAYOUTS))
