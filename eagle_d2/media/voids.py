"""Finding the empty parts of a map from the file's structure, without decoding them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from .box import Box, Size

_LEAST_COMPRESSION = 20  # that a block of one value reaches
_VRT_STEP = (256, 256)


@dataclass(frozen=True)
class Voids:
    step: Size
    empty: np.ndarray  # bool, for each cell of that size

    def cover(self, box: Box) -> bool:
        return bool(self.empty[box.coarsened(self.step).slices].all())


def find_voids(dataset: Any, path: Path, is_empty: Callable[[Box], bool]) -> Voids | None:
    """`is_empty` decodes one block, and so decides for all that are stored alike."""
    if dataset.driver == "VRT":
        return _uncovered(dataset, path, is_empty)
    if dataset.driver != "GTiff":
        return None
    whole, step = Box.of(dataset.shape), dataset.block_shapes[0]
    bands = dataset.indexes if dataset.profile.get("interleave") == "band" else (1,)
    largest = step[0] * step[1] * dataset.count // _LEAST_COMPRESSION + 64
    alike: dict[object, list[Box]] = defaultdict(list)
    with path.open("rb") as file:

        def stored(box: Box, band: int) -> bytes | None:
            """Empty for a block that the file leaves out, and None for one with any detail."""
            at = f"{box.left // step[1]}_{box.top // step[0]}"
            length = int(dataset.get_tag_item(f"BLOCK_SIZE_{at}", "TIFF", band) or 0)
            if not 0 < length <= largest:
                return None if length else b""
            file.seek(int(dataset.get_tag_item(f"BLOCK_OFFSET_{at}", "TIFF", band)))
            return file.read(length)

        for box in whole.cells(step):
            content = tuple(stored(box, band) for band in bands)
            if None not in content:
                alike[hash(content), box.size].append(box)
    voids = Voids(step, np.zeros(whole.coarsened(step).size, bool))
    for boxes in alike.values():
        if len(boxes) > 1 and is_empty(boxes[0]):
            for box in boxes:
                voids.empty[box.top // step[0], box.left // step[1]] = True
    return voids


def _uncovered(dataset: Any, path: Path, is_empty: Callable[[Box], bool]) -> Voids | None:
    """The parts of a virtual mosaic on which none of its files lies."""
    whole = Box.of(dataset.shape)
    voids = Voids(_VRT_STEP, np.ones(whole.coarsened(_VRT_STEP).size, bool))
    parts = ElementTree.parse(path).findall(".//*[SourceFilename]")
    for part in (part for part in parts if part.tag != "Overview"):
        if (rectangle := part.find("DstRect")) is None:
            return None
        top, left, height, width = (
            round(float(rectangle.get(name, 0))) for name in ("yOff", "xOff", "ySize", "xSize")
        )
        if box := Box.of((height, width)).moved(top, left).grown(1).overlap(whole):
            voids.empty[box.coarsened(_VRT_STEP).slices] = False
    cells = whole.cells(_VRT_STEP)
    first = next((box for box in cells if voids.cover(box)), None)
    return voids if parts and first and is_empty(first) else None
