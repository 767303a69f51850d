"""The demo town's data sets, rendered into the cache on first use."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from eagle_d2.storage import atomic_path, cached_folder

from .. import town
from ..catalog import register_dataset
from ..dataset import CAR_VIEW, DRONE_VIEW, Dataset, Layout
from ..labels import LabelFormat

# Each frame shows a town of its own, so no two splits share a scene.
_SPLITS = {
    "demo_car_train": (CAR_VIEW, range(200)),
    "demo_drone_train": (DRONE_VIEW, range(1000, 1100)),
    "demo_drone_val": (DRONE_VIEW, range(2000, 2024)),
}


def _rendered(view: str, seeds: range) -> Path:
    renderer = [path.read_bytes() for path in sorted(Path(town.__file__).parent.glob("*.py"))]
    root = cached_folder("town", (renderer, view, seeds, _LAYOUT.depth))
    missing = [seed for seed in seeds if not (root / "labels" / f"{seed}.png").exists()]
    for seed in tqdm(missing, desc=f"Rendering the {view} view", leave=False, disable=None):
        rendering = town.render_view(seed, view)
        centimetres = np.minimum(100 * rendering.depth, 2**16 - 1).astype(np.uint16)
        files = {"images": rendering.image, "depth": centimetres, "labels": rendering.labels}
        for folder, pixels in files.items():
            with atomic_path(root / folder / f"{seed}.png") as path:
                Image.fromarray(pixels).save(path, compress_level=1)
    return root


_LAYOUT = Layout("images", "labels", LabelFormat.from_names(town.CATEGORIES), depth=("depth",))
for name, (view, seeds) in _SPLITS.items():
    register_dataset(Dataset(name, partial(_rendered, view, seeds), [_LAYOUT], view))
