"""A taught model as a released file, with its card."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from eagle_d2.classes import OTHER
from eagle_d2.storage import write_text

from ..release_format import write_release
from ..settings import IMPLIED, Settings
from ..weights import Weights


def with_classes(
    base: Weights, names: Sequence[str], tensors: dict[str, Tensor], settings: Settings
) -> Weights:
    """A model that was made from `base`. If `other` is among the names, it is the last."""
    own = {key: settings[key] for key in IMPLIED} | {
        "DATASETS.CLASSES": [name for name in names if name != OTHER],
        "DATASETS.ADD_OTHER": OTHER in names,
        "DATASETS.UNSEEN": [],
        "TEST.CLASS_WORDS": [],
    }
    return replace(base, tensors=tensors, classes=list(names), settings=own)


def write_model(path: Path, model: Weights, report: str = "") -> None:
    """With a `report` on how it was taught, its card is written beside it."""
    description = {
        "classes": model.classes,
        "settings": model.settings,
        "scores": {},
        "public_checksums": {"backbone": model.backbone_checksum, "clip": None},
        "taught": {"from": "drone labels", "base": Path(model.name).name, "report": report},
    }
    write_release(path, model.tensors, description)
    if report:
        write_text(path.with_suffix(".md"), _card(path, model, report))


def _card(path: Path, model: Weights, report: str) -> str:
    # Names are users' text, and indented lines are never read as Markdown.
    facts = [f"File: {path.name}", f"Started from: {model.name}", "", *report.splitlines()]
    shown = "\n".join(f"    {line}".rstrip() for line in facts)
    return (
        "# A taught model\n\n"
        "This model was taught from drone labels by `eagle-d2 teach`, so its scores are not those\n"
        "of adaptation without labels. Give it to `eagle-d2 predict` as `--model`.\n\n"
        f"{shown}\n\n"
        "The terms of its labels and footage, and of the model that it started from, apply to it.\n"
        "The zoo's models come from data for non-commercial use.\n"
    )
