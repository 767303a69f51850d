"""The files that cover a whole output folder: its legend, its tables and its page."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np

from eagle_d2.media.footage import AREAS_FILE, CLASSES_FILE
from eagle_d2.storage import atomic_path, write_json, write_table

from .areas import Row
from .layout import MAP_CONFIDENCE, OBJECT_LAYER, PREVIEWS, VIDEO
from .object_tables import Tally
from .outputs import OUTPUTS, Legend
from .record import Entry
from .timeline import timeline
from .trust import DOUBT, is_doubtful

_METRES_FILE, _LEGEND_FILE, _PAGE_FILE = "square_metres.csv", "legend.csv", "index.html"
_TRUST_FILE = "trust.csv"
SUMMARY_FILES = (CLASSES_FILE, AREAS_FILE, _METRES_FILE, _TRUST_FILE, _LEGEND_FILE, _PAGE_FILE)
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)


def write_summary(
    directory: Path,
    entries: Iterable[Entry],
    legend: Legend,
    model: str,
    tallies: Mapping[str, Tally] | None = None,
) -> None:
    """`tallies` count the objects of the entries that have a list, by their paths."""
    entries, tallies = list(entries), tallies or {}
    done = [entry for entry in entries if entry.done]
    write_json(directory / CLASSES_FILE, legend.classes)
    # It comes last, so that every other column has the place that it has without a video.
    timed = ["seconds"] * any(VIDEO in entry.kinds for entry in done)
    header = ["file", "frame", *legend.classes, *timed]

    def lines(entry: Entry, rows: Sequence[Row]) -> Iterator[Row]:
        for row, seconds in itertools.zip_longest(rows, entry.seconds[: len(rows)]):
            yield [entry.shown, *row, seconds][: len(header)]

    write_table(directory / AREAS_FILE, header, (line for e in done for line in lines(e, e.pixels)))
    if measured := [line for entry in done for line in lines(entry, entry.square_metres)]:
        write_table(directory / _METRES_FILE, header, measured)
    else:
        (directory / _METRES_FILE).unlink(missing_ok=True)
    write_table(directory / _TRUST_FILE, ["file", "trust", "doubtful"], map(_trust_row, done))
    classes = list(zip(range(len(legend.classes)), legend.classes, legend.colours, strict=True))
    write_table(directory / _LEGEND_FILE, ["id", "class", "colour"], classes)
    page = _TEMPLATES.get_template("index.html.jinja").stream(
        model=model,
        classes=classes,
        cards=[_card(directory, entry, legend, tallies.get(entry.path)) for entry in done],
        doubtful=sum(is_doubtful(entry.trust) for entry in done),
        doubt=DOUBT,
        problems=[text for entry in entries for text in (entry.problem, entry.damage) if text],
        waiting=sum(not (entry.done or entry.problem) for entry in entries),
    )
    with atomic_path(directory / _PAGE_FILE) as partial:
        page.dump(str(partial), "utf-8", "replace")


def _trust_row(entry: Entry) -> list[Any]:
    if entry.trust is None:
        return [entry.shown, "", ""]
    return [entry.shown, entry.trust, "yes" if is_doubtful(entry.trust) else "no"]


def _card(directory: Path, entry: Entry, legend: Legend, tally: Tally | None) -> dict[str, Any]:
    """What the page shows of one file. A video's frames are summed."""

    def link(kind: str) -> str | None:
        output = OUTPUTS.get(kind)
        name = f"{output.folder}/{entry.stem}{output.suffix}" if output else f"{entry.stem}.mp4"
        exists = kind in entry.kinds and (directory / name).is_file()
        return quote(name, errors="surrogateescape") if exists else None

    totals, in_view = tally or ({}, {})
    pixels, over_time, index = entry.pixels, None, legend.classes.index
    if VIDEO in entry.kinds:
        over_time = timeline(entry, {index(name): counts for name, counts in in_view.items()})
        pixels = [[0, *np.sum([row[1:] for row in pixels], 0).tolist()]]
    files = {"video": VIDEO, "overlay": "overlay", "GeoTIFF": "_geotiff", "polygons": "polygons"}
    files["objects"] = OBJECT_LAYER if entry.is_map and tally else ""
    files["confidence"] = MAP_CONFIDENCE if entry.is_map else "confidence"
    return {
        "name": entry.shown,
        "scale": entry.scale,
        "trust": entry.trust,
        "isDoubtful": is_doubtful(entry.trust),
        "pictures": [*filter(None, map(link, PREVIEWS))],
        "links": {label: url for label, kind in files.items() if (url := link(kind))},
        "isMap": entry.is_map,
        "pixels": pixels,
        "squareMetres": entry.square_metres,
        "totals": [[index(name), count] for name, count in totals.items()],
        "timeline": over_time,
    }
