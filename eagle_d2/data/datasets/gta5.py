"""GTA5 (Richter et al. 2016). Adaptation work trains on all of its frames."""

from ..catalog import register_dataset
from ..dataset import Dataset, Layout
from .cityscapes import IDS

# Their images and labels differ in size, or are damaged.
_KNOWN_BAD = frozenset(f"{number:05d}" for number in (15188, 17705, *range(20801, 20861)))

register_dataset(
    Dataset("gta5_train", "gta5", [Layout("images", "labels", IDS)], known_bad=_KNOWN_BAD)
)
