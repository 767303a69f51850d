"""What the figures share."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.typing import ColorType

from eagle_d2.storage import atomic_path

# Class and model names are users' text, in which a dollar sign is no formula.
rcParams["text.parse_math"] = False


def picture_grid(
    rows: Sequence[Sequence[np.ndarray]], titles: Sequence[Sequence[str]], inches: float
) -> Figure:
    """`inches` is the width of a picture."""
    height, width = rows[0][0].shape[:2]
    columns = max(map(len, rows))
    size = (inches * columns, len(rows) * (inches * min(height / width, 2) + 0.3) + 0.4)
    figure = Figure(size, layout="constrained")
    for axes_row, row, names in zip(
        figure.subplots(len(rows), columns, squeeze=False), rows, titles, strict=True
    ):
        for axes in axes_row:
            axes.set_axis_off()
        for axes, picture, name in zip(axes_row, row, names, strict=False):
            axes.imshow(picture, interpolation="nearest")
            axes.set_title(name, fontsize=9)
    return figure


def add_legend(figure: Figure, colours: dict[str, ColorType]) -> None:
    patches = [Patch(color=colour, label=name) for name, colour in colours.items()]
    figure.legend(
        handles=patches, loc="outside lower center", ncols=min(len(patches), 8), frameon=False
    )


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=110)
