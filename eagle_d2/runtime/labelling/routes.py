"""What the page asks of its desk. Points are [x, y] and boxes [top, left, bottom, right]."""

import io
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import shapely
from flask import Blueprint, Response, abort, request
from PIL import Image

from eagle_d2.classes import IGNORE, class_palette
from eagle_d2.errors import InputError
from eagle_d2.media import Box
from eagle_d2.media.labels.parsing import coordinates, reading
from eagle_d2.media.source import MAX_PIXELS
from eagle_d2.storage import digest

from .board import View
from .desk import Desk
from .display import SIDE
from .store import Mark

Json = dict[str, Any]
_QUICK_BYTES = 50_000_000  # a map this small is soon read whole, however wide it is
_MOST_MASK_PIXELS, _LONGEST_SIDE = 4096 * 4096, 10**8


def routes(desk: Desk) -> Blueprint:
    page = Blueprint("page", __name__, static_folder="page", static_url_path="")
    store = desk.store

    def checked(number: Any) -> int:
        if type(number) is not int or not 0 <= number < len(desk.pictures):
            abort(404)
        return number

    @page.errorhandler(InputError)
    @page.errorhandler(OSError)
    def refuse(error: Exception) -> tuple[Json, int]:
        return {"error": str(error)}, 400

    @page.get("/")
    def index() -> Response:
        return page.send_static_file("index.html")

    @page.get("/pictures")
    def pictures() -> Json:
        names = Counter(shot.name for shot in desk.pictures)
        shown = [str(at.name if names[at.name] == 1 else at.path) for at in desk.pictures]
        return {"names": shown, "side": SIDE, "first": min(store.work.marks, default=0)}

    @page.get("/pictures/<int:number>")
    def picture(number: int) -> Json:
        height, width = desk.display.size(path := desk.pictures[checked(number)].path)
        is_sparse = path.suffix.lower() != ".vrt" and path.stat().st_size < _QUICK_BYTES
        huge = height * width > MAX_PIXELS and not is_sparse
        return {"height": height, "width": width, "huge": huge}

    @page.get("/pictures/<int:number>/<int:level>/<int:row>/<int:column>")
    def square(number: int, level: int, row: int, column: int) -> Response:
        path = desk.pictures[checked(number)].path
        return Response(desk.display.square(path, level, row, column), mimetype="image/jpeg")

    @page.post("/look")
    def look() -> Json:
        with _asked() as asked:
            number, box, known = checked(asked["picture"]), _box(asked["box"]), asked.get("known")
        view = View(desk.pictures[number].path, box)
        desk.lookout.look_at(view)
        return _state(desk, number, view, known)

    @page.post("/masks")
    def masks() -> Response:
        with _asked() as asked:
            number, box = checked(asked["picture"]), _box(asked["box"])
            whole = _box([0, 0, *asked["size"]])
            if box.area > _MOST_MASK_PIXELS or box.overlap(whole) != box:
                raise ValueError("its box is too large")
        ids, names = desk.ids(number, whole.size, box)
        colours = store.work.colours
        image, file = Image.fromarray(ids), io.BytesIO()
        given = {name: colours[name] for name in names if name in colours}
        image.putpalette(class_palette(names, given).tobytes() if names else bytes(768))
        image.save(file, "PNG", compress_level=1, transparency=IGNORE)
        return Response(file.getvalue(), mimetype="image/png")

    edits: dict[str, Callable[[Json], Any]] = {
        "draw": lambda at: store.draw(
            checked(at["picture"]), at["name"], coordinates(at["points"])
        ),
        "erase": lambda at: store.erase(
            checked(at["picture"]), coordinates(at["points"]), float(at["radius"])
        ),
        "add": lambda at: store.add_class(at["name"]),
        "rename": lambda at: store.rename(at["name"], at["to"]),
        "recolour": lambda at: store.recolour(at["name"], at["to"]),
        "remove": lambda at: store.remove_classes(at["names"]),
        "undo": lambda _: store.undo(),
        "redo": lambda _: store.redo(),
    }

    @page.post("/edits/<kind>")
    def edit(kind: str) -> Json:
        with _asked() as asked:
            result = (edits.get(kind) or abort(404))(asked)
        desk.marks_changed()
        return {"result": result}

    @page.get("/estimate")
    def estimate() -> Json:
        if (found := desk.estimate()) is None:
            return {"classes": [], "verdict": ""}
        classes = [
            {"name": at.name, "iou": None if math.isnan(at.iou) else at.iou, "advice": at.advice}
            for at in found.classes
        ]
        return {"classes": classes, "verdict": found.verdict()}

    @page.post("/next")
    def advise() -> Json:
        if (advice := desk.advice()) is None:
            raise InputError("There is nothing to suggest until some masks of two classes show.")
        number = [shot.path for shot in desk.pictures].index(advice.view.path)
        return {"picture": number, "box": advice.view.box, "point": advice.point}

    @page.post("/finish")
    def finish() -> Json:
        desk.finish()
        return {}

    return page


@contextmanager
def _asked() -> Iterator[Json]:
    with reading("The request", "one of the page's"):
        yield request.get_json()


def _box(edges: Any) -> Box:
    box = Box(*map(int, edges))
    if min(box.size) < 1 or max(map(abs, box)) > _LONGEST_SIDE:
        raise ValueError(f"{edges} is no box")
    return box


def _state(desk: Desk, picture: int, view: View, known: Any) -> Json:
    """The marks are left out if the page has `known` this stamp of them."""
    store, lookout = desk.store, desk.lookout
    with store.lock:
        work, version = store.work, store.version
    counts = Counter(mark.name for number in work.marks for mark in work.shown(number))
    progress, marks_stamp = lookout.view_progress(view), f"{picture} {version}"
    state = {
        "classes": [
            {"name": name, "colour": colour, "count": counts[name]}
            for name, colour in work.colours.items()
        ],
        "canUndo": store.can_undo,
        "canRedo": store.can_redo,
        "labelled": [number for number in work.marks if work.shown(number)],
        "marksStamp": marks_stamp,
        "lessonStamp": digest((version, desk.pupil.stamp(work))),
        "view": progress,
        "viewIsCut": progress is not None and lookout.is_cut(view),
        "footage": lookout.footage_progress(),
        "failure": lookout.failures.get(view.path),
        "outcome": desk.outcome._asdict(),
    }
    if known != marks_stamp:
        state["marks"] = [*map(_drawn, work.shown(picture))]
    return state


def _drawn(mark: Mark) -> Json:
    """An area, which only another tool draws, shows as its outline."""
    parts = shapely.get_parts(mark.geometry)
    lines = [line for at in parts for line in (shapely.get_rings(at) if at.area else [at])]
    return {"name": mark.name, "lines": [np.round(at.coords, 2).tolist() for at in lines]}
