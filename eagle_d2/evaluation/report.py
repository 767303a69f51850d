"""`report.html`: one self-contained page of a run's curves, scores and telling frames."""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from eagle_d2.classes import class_palette
from eagle_d2.classes.scores import Scores
from eagle_d2.storage import write_text

from .pictures import Example

_CURVE_PREFIXES = ("total_loss", "loss_", "lr", "geo/", "geico/", "pseudo/")


@dataclass(frozen=True)
class Section:
    """What the page shows of one data set."""

    scores: Scores
    examples: Mapping[str, Sequence[Example]]  # by heading
    remarks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by heading
    pictures: Sequence[tuple[str, float]] = ()  # the name and mean IoU of each
    # For each class, as it is labelled and as it is predicted.
    square_metres: Mapping[str, tuple[float, float]] = field(default_factory=dict)


def write_report(
    directory: Path, sections: Mapping[str, Section], facts: Mapping[str, Any]
) -> None:
    """`sections` are by their titles. Curves come from the folder's `metrics.json`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
    )
    templates.filters["data_url"] = _picture_url
    page = templates.get_template("report.html.jinja").render(
        title=directory.absolute().name,
        facts=facts,
        curves=_curves(directory / "metrics.json"),
        sections=sections,
        class_palette=class_palette,
    )
    # A file's name may hold bytes that are no text.
    write_text(directory / "report.html", page.encode(errors="replace").decode())


def read_series(path: Path) -> dict[str, dict[int, float]]:
    """Values by name and step. A step that a resume repeated keeps its last value."""
    series: dict[str, dict[int, float]] = defaultdict(dict)
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        try:
            values = json.loads(line)
        except ValueError:  # the line at which a run was killed
            continue
        step = values.pop("iteration")
        for name, value in values.items():
            series[name][step] = value
    return series


def _curves(path: Path) -> dict[str, str]:
    curves = {}
    for name, values in sorted(read_series(path).items()):
        if name.startswith(_CURVE_PREFIXES) or (name.endswith("/mIoU") and len(values) > 1):
            from matplotlib.figure import Figure  # slow to load, and only training has curves

            figure = Figure((3.4, 2))
            axes = figure.add_axes((0.2, 0.22, 0.75, 0.73), xlabel="step")
            axes.plot(*zip(*sorted(values.items()), strict=True), marker="." * (len(values) < 30))
            axes.spines[["top", "right"]].set_visible(False)
            figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
            curves[name] = _data_url(content, "svg+xml")
    return curves


def _picture_url(picture: Image.Image, kind: str) -> str:
    picture.save(content := io.BytesIO(), kind)
    return _data_url(content, kind)


def _data_url(content: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
