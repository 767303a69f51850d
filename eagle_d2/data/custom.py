"""A user's own folders, described under `DATASETS.CUSTOM` in a config."""

from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from eagle_d2.classes import IGNORE, IGNORED_CATEGORY
from eagle_d2.errors import InputError

from .catalog import register_dataset
from .dataset import Dataset, Layout, datasets_root
from .labels import LabelFormat, LabelValue

_SUFFIX_KEYS, _DRAWN_KEYS = ("IMAGE_SUFFIX", "LABEL_SUFFIX"), ("CLASS_FIELD", "UNLABELLED")
_TEXT_KEYS = ("NAME", "IMAGES", "LABELS", *_SUFFIX_KEYS, *_DRAWN_KEYS, "VIEW")
_KEYS = (*_TEXT_KEYS, "IDS", "COLOURS")


def register_custom_datasets(cfg: CfgNode) -> None:
    names = set()
    for number, entry in enumerate(cfg.DATASETS.CUSTOM, 1):
        try:
            dataset = _parse_dataset(entry, cfg.DATASETS.TARGET_VIEW)
            if dataset.name in names:
                raise ValueError(f"the name {dataset.name} is used twice")
        except ValueError as error:
            raise InputError(f"DATASETS.CUSTOM, entry {number}: {error}.") from error
        names.add(dataset.name)
        register_dataset(dataset)


def _parse_dataset(entry: Any, default_view: str) -> Dataset:
    if not isinstance(entry, dict) or not {"NAME", "IMAGES"} <= entry.keys():
        raise ValueError("needs at least NAME and IMAGES")
    for key, value in entry.items():
        if key not in _KEYS:
            raise ValueError(f"unknown key {key}; the keys are {', '.join(_KEYS)}")
        if key in _TEXT_KEYS and not isinstance(value, str):
            raise ValueError(f"{key} must be text; put {value!r} in quotes")
    tables = ("IDS" in entry) + ("COLOURS" in entry)
    if tables > ("LABELS" in entry):
        raise ValueError("LABELS goes with at most one of IDS and COLOURS, and they need LABELS")
    is_drawn = "LABELS" in entry and not tables
    for key in entry.keys() & (_SUFFIX_KEYS if is_drawn else _DRAWN_KEYS):
        raise ValueError(f"{key} is for LABELS {'with' if is_drawn else 'without'} IDS or COLOURS")
    if entry.get("UNLABELLED") not in (None, "background", "unknown"):
        raise ValueError("UNLABELLED must be background or unknown")

    def folder(key: str) -> str:
        path = (datasets_root() / Path(entry[key]).expanduser()).absolute()
        return str(path.relative_to(path.anchor))

    name, view = entry["NAME"], entry.get("VIEW", default_view)
    if is_drawn:
        from .drawn import DrawnDataset  # GDAL takes a moment to load

        return DrawnDataset(
            name,
            "/",
            [Layout(folder("IMAGES"))],
            view,
            labels=Path("/", folder("LABELS")),
            class_field=entry.get("CLASS_FIELD"),
            unlabelled=entry.get("UNLABELLED"),
        )
    layout = Layout(
        images=folder("IMAGES"),
        labels=folder("LABELS") if "LABELS" in entry else None,
        label_format=_parse_label_format(entry) if "LABELS" in entry else None,
        image_suffix=entry.get("IMAGE_SUFFIX", ""),
        label_suffix=entry.get("LABEL_SUFFIX", ""),
    )
    return Dataset(name, "/", [layout], view)


def _parse_label_format(entry: dict[str, Any]) -> LabelFormat:
    by_colour = "COLOURS" in entry
    table = entry["COLOURS" if by_colour else "IDS"]
    if not isinstance(table, dict) or not table:
        raise ValueError("IDS or COLOURS must map class names to their values")
    categories: dict[LabelValue, str] = {}
    for name, given in table.items():
        if not isinstance(name, str):
            raise ValueError(f"{name!r} is not a class name; write `name: value`")
        several = (
            isinstance(given, list) and given and (not by_colour or isinstance(given[0], list))
        )
        for value in given if several else [given]:
            label = _parse_colour(value) if by_colour else _parse_integer(value, -(2**31), 2**32)
            if categories.setdefault(label, name) != name:
                raise ValueError(f"{label} is given to both {categories[label]} and {name}")
    if by_colour or IGNORE in categories:
        return LabelFormat(categories)
    return LabelFormat(categories | {IGNORE: IGNORED_CATEGORY}, assumes_ignore=True)


def _parse_colour(value: Any) -> LabelValue:
    if not isinstance(value, list) or len(value) != 3:
        raise ValueError(f"{value!r} is not a colour [R, G, B]")
    red, green, blue = (_parse_integer(channel, 0, 256) for channel in value)
    return red, green, blue


def _parse_integer(value: Any, least: int, limit: int) -> int:
    if type(value) is not int or not least <= value < limit:
        raise ValueError(f"{value!r} is not an integer from {least} to {limit - 1}")
    return value
