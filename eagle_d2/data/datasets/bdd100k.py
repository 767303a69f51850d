"""BDD100K's segmentation subset (Yu et al. 2020), in the 2020 and the 2018 release."""

from ..catalog import Selection, register_dataset
from ..dataset import Dataset, Layout
from .cityscapes import TRAIN_IDS

# Portrait images beside landscape labels.
_KNOWN_BAD = frozenset({
    "3d581db5-2564fb7e", "52e3fd10-c205dec2", "781756b0-61e0a182", "78ac84ba-07bd30c2",
    "80a9e37d-e4548ac1", "9342e334-33d167eb",
})  # fmt: skip

for split in ("train", "val"):
    layouts = [
        Layout(f"images/10k/{split}", f"labels/sem_seg/masks/{split}", TRAIN_IDS),
        # A colormap's palette indices are the train ids.
        Layout(f"images/10k/{split}", f"labels/sem_seg/colormaps/{split}", TRAIN_IDS),
        Layout(f"seg/images/{split}", f"seg/labels/{split}", TRAIN_IDS, label_suffix="_train_id"),
    ]
    register_dataset(Dataset(f"bdd100k_{split}", "bdd100k", layouts, known_bad=_KNOWN_BAD))
register_dataset(
    Dataset("bdd100k_test", "bdd100k", [Layout("images/10k/test"), Layout("seg/images/test")])
)
register_dataset(Selection("bdd100k_labelled", parts=("bdd100k_train", "bdd100k_val")))
