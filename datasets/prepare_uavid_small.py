#!/usr/bin/env python
"""Build `uavid_small`, the street benchmark's drone frames, from `uavid`.

Both lie under DETECTRON2_DATASETS. See datasets/README.md.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from eagle_d2.classes import ClassSet
from eagle_d2.classes.palette import UAVID_COLOURS
from eagle_d2.data import Frame, get_dataset
from eagle_d2.data.dataset import datasets_root
from eagle_d2.errors import InputError

SIZE = (960, 540)
DEV_SEQUENCES = {"seq3", "seq6", "seq10", "seq11", "seq14", "seq32"}
UAVID_CLASSES = ClassSet(tuple(UAVID_COLOURS), add_other=False)
PALETTE = [value for colour in UAVID_COLOURS.values() for value in colour] + [255] * 3 * 248


def flat_name(frame: Frame) -> str:
    """`seq3/Images/000100.png` and `Images/seq3_000100.png` both give `seq3_000100`."""
    path = Path(frame.image)
    sequence = path.parent.parent.name
    return f"{sequence}_{path.stem}" if re.fullmatch(r"seq\d+", sequence) else path.stem


def convert(frame: Frame, root: Path) -> None:
    name = flat_name(frame)
    image, labels = frame.read(UAVID_CLASSES)
    split = "dev" if name.partition("_")[0] in DEV_SEQUENCES else "train"
    folder = root / ("unlabelled" if labels is None else split)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).resize(SIZE).save(folder / "images" / f"{name}.jpg", quality=90)
    if labels is not None:
        indexed = Image.fromarray(labels).resize(SIZE, Image.Resampling.NEAREST)
        indexed.putpalette(PALETTE)
        (folder / "labels").mkdir(exist_ok=True)
        indexed.save(folder / "labels" / f"{name}.png")


def prepare() -> Path:
    destination = datasets_root() / "uavid_small"
    if destination.exists():
        raise InputError(f"{destination} already exists.")
    frames = get_dataset("uavid_train").frames(labelled=True)
    frames += get_dataset("uavid_test").frames(labelled=False)
    # An interrupted run must not leave a folder that looks whole.
    with tempfile.TemporaryDirectory(dir=destination.parent) as directory:
        partial = Path(directory) / destination.name
        for frame in tqdm(frames, disable=None):
            convert(frame, partial)
        partial.rename(destination)
    return destination


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    try:
        print(f"Wrote {prepare()}")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
