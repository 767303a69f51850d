"""`report.html`: one self-contained page of a run's curves, scores and telling frames."""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from eagle_d2.classes import class_palette
from eagle_d2.storage import write_text

from .evaluator import SegmentationEvaluator

_CURVE_PREFIXES = ("total_loss", "loss_", "lr", "geo/", "geico/", "pseudo/")


def write_report(
    directory: Path, evaluators: Mapping[str, SegmentationEvaluator], facts: Mapping[str, Any]
) -> None:
    """The evaluators, by data set, must have finished. Curves come from `metrics.json`."""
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
        evaluators=evaluators,
        class_palette=class_palette,
    )
    write_text(directory / "report.html", page)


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
