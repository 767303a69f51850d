"""Teach from labels that are simulated from the true ones, score elsewhere, and print a table."""

import argparse
import itertools
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from PIL import Image

from eagle_d2 import DEFAULT_MODEL
from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.classes import IGNORE, OTHER, ClassSet
from eagle_d2.classes.scores import Scores, count_confusion
from eagle_d2.data.dataset import datasets_root
from eagle_d2.media import Box, open_source
from eagle_d2.media.footage import Shot, find_footage
from eagle_d2.media.labels import Labels, Mark, Mask, PictureLabels, Shape, read_labels
from eagle_d2.runtime import Predictor, read_weights
from eagle_d2.runtime.teaching import Features, Taught, teach, write_model
from eagle_d2.runtime.teaching.examples import find_examples
from eagle_d2.runtime.teaching.zoom import find_zoom
from eagle_d2.storage import cached_file

UAVID = (
    "clutter", "building", "road", "tree", "low vegetation", "moving car", "static car", "human",
)  # fmt: skip
STANFORD = ("pavement", "road", "structure", "grass", "tree")
_CLICKS, _MASKS, _OUTLINES, _STROKES = 20, 5, 10, 10
_STROKE_PIXELS = 150  # about 10 m on these maps
_SETTINGS = {"TEST.CACHE_FEATURES": True}  # all draws then share the backbone's work

Frames = dict[Path, np.ndarray]  # true class indices


class Result(NamedTuple):
    scores: dict[str, float]  # the first is the one that `teach` estimates
    taught: Taught | None = None


def clicks(
    frames: Frames, names: Sequence[str], random: np.random.Generator, count: int = _CLICKS
) -> Labels:
    """Any pixel of a class is as likely as any other, even at its very edge."""
    paths, marks = list(frames), dict[Path, list[Mark]]()
    for label in range(len(names)):
        counts = np.array([np.count_nonzero(ids == label) for ids in frames.values()])
        for index in random.choice(len(paths), count, p=counts / counts.sum()):
            y, x = np.add(random.choice(np.argwhere(frames[paths[index]] == label)), 0.5).tolist()
            marks.setdefault(paths[index], []).append(Shape.point(label, x, y))
    return _labels(frames, names, marks)


def masks(frames: Frames, names: Sequence[str], count: int, random: np.random.Generator) -> Labels:
    chosen = [list(frames)[at] for at in random.permutation(len(frames))[:count]]
    return _labels(frames, names, {path: [Mask.of(frames[path])] for path in chosen})


def _labels(frames: Frames, names: Sequence[str], marks: dict[Path, list[Mark]]) -> Labels:
    shots = {path: Shot(path, Path(path.name)) for path in frames}
    pictures = [PictureLabels(shots.pop(at), frames[at].shape, own) for at, own in marks.items()]
    return Labels(tuple(names), pictures, unlabelled=list(shots.values()))


def uavid(kind: str, dev: slice, random: np.random.Generator) -> Result:
    """A few labels lie in every fourth frame of `train`, and all 35 of those are the footage."""
    frames = labelled_frames("uavid_small/train")
    few = dict(list(frames.items())[1::4])
    labels = {
        "clicks": partial(clicks, few, UAVID),
        "masks": partial(masks, few, UAVID, _MASKS),
        "all": partial(masks, frames, UAVID, len(frames)),
    }[kind](random)
    taught, predictor = _taught(labels)
    return Result(_uavid_scores(predictor, dev), taught)


def uavid_zoo(dev: slice, _: np.random.Generator) -> Result:
    return Result({"six classes": _uavid_scores(_zoo(), dev)["six classes"]})


def _uavid_scores(predictor: Predictor, dev: slice) -> dict[str, float]:
    sets = {"eight classes": ClassSet(UAVID), "six classes": ClassSet()}
    pairs = [
        (ids, predictor(path))
        for path, ids in list(labelled_frames("uavid_small/dev").items())[dev]
    ]
    return {name: mean_iou(pairs, UAVID, predictor.classes, own) for name, own in sets.items()}


def stanford(random: np.random.Generator) -> Result:
    """Four scenes are taught, and the other three scored."""
    every = labelled_frames("sites/stanford")
    frames = {path: np.where(ids, ids - 1, np.uint8(IGNORE)) for path, ids in every.items()}
    scenes = random.permutation(sorted({path.stem.split("_")[0] for path in frames}))[:4]
    own = {path: ids for path, ids in frames.items() if path.stem.split("_")[0] in scenes}
    taught, predictor = _taught(clicks(own, STANFORD, random))
    pairs = [(ids, predictor(path)) for path, ids in frames.items() if path not in own]
    score = mean_iou(pairs, STANFORD, predictor.classes, ClassSet(STANFORD))
    return Result({"five classes": score}, taught)


def one_map(name: str, random: np.random.Generator) -> Result:
    """No pixel of the eastern half is seen in teaching, not even as unlabelled footage."""
    truth = _buildings(name)
    size = truth.size[0], _middle(truth.shot.path)
    path = cached_file("halves", (truth.shot.path, size), ".vrt", partial(_write_west, truth))
    west = PictureLabels(Shot(path, Path(path.name)), size, truth.marks)
    outlines = [mark for mark in truth.marks if mark.box.overlap(Box.of(size)) == mark.box]
    marks = [outlines[at] for at in random.permutation(len(outlines))[:_OUTLINES]]
    marks += itertools.islice(_strokes(west, random), _STROKES)
    taught, predictor = _taught(Labels(("building", OTHER), [west.with_marks(marks)]))
    return Result({"building": _eastern_iou(predictor, truth)}, taught)


def _write_west(truth: PictureLabels, path: Path) -> None:
    rasterio.shutil.copy(truth.shot.path.resolve(), path, driver="VRT")
    document = ElementTree.parse(path)
    document.getroot().set("rasterXSize", str(_middle(truth.shot.path)))
    document.write(path)


def one_map_zoo(name: str, _: np.random.Generator) -> Result:
    return Result({"building": _eastern_iou(_zoo(), _buildings(name))})


def _strokes(truth: PictureLabels, random: np.random.Generator) -> Iterator[Shape]:
    """Straight ones on the map's data that touch no building."""
    cores = [core for _, core in _features().grid(truth.shot.path, 1).tiles]
    with open_source(truth.shot.path) as source:
        while True:
            core, angle = cores[random.integers(len(cores))], random.uniform(0, 2 * np.pi)
            start = random.uniform(core[:2], core[2:])[::-1]
            end = start + _STROKE_PIXELS * np.array([np.cos(angle), np.sin(angle)])
            box = (stroke := Shape.stroke(1, [start.tolist(), end.tolist()])).box
            window = source.read(box) if box.overlap(Box.of(source.size)) == box else None
            if window is not None and (window.valid is None or window.valid.all()):
                drawn = truth.with_marks([stroke]).rasterise(box) != IGNORE
                if (truth.rasterise(box)[drawn] == IGNORE).all():
                    yield stroke


def _eastern_iou(predictor: Predictor, truth: PictureLabels) -> float:
    pairs, middle = [], _middle(truth.shot.path)
    with open_source(truth.shot.path) as source:
        segmentation = predictor.segmentation(source, predictor.scale_of(source))
        for part in segmentation.parts():
            east = np.broadcast_to(np.arange(part.left, part.right) >= middle, part.size)
            if (piece := segmentation.piece(part, east)) is not None:
                scored = piece.ids != IGNORE
                pairs.append((np.minimum(truth.rasterise(part), 1)[scored], piece.ids[scored]))
    return mean_iou(pairs, ("building", OTHER), predictor.classes, ClassSet(("building",)))


@cache
def _buildings(name: str) -> PictureLabels:
    path = datasets_root() / f"sites/maps/{name}.tif"
    return read_labels(path.with_suffix(".geojson"), find_footage([path])).pictures[0]


@cache
def _middle(path: Path) -> int:
    """The column that has half of the map's data on either side."""
    tiles = _features().grid(path, 1).tiles
    return int(np.median([(core.left + core.right) / 2 for _, core in tiles]))


def _taught(labels: Labels) -> tuple[Taught, Predictor]:
    """Each draw finds its own zoom, where the command would keep the first."""
    features = _features()
    stills = [shot.path for shot in (*(at.shot for at in labels.pictures), *labels.unlabelled)]
    zoom = find_zoom(features, labels.names, find_examples(features, labels.pictures), stills)
    taught = teach(features, labels, zoom)
    with tempfile.TemporaryDirectory() as folder:
        write_model(path := Path(folder, "taught.safetensors"), taught.model)
        return taught, Predictor(path, settings=_SETTINGS)


def mean_iou(
    pairs: Sequence[tuple[np.ndarray, np.ndarray]],
    labelled: Sequence[str],
    predicted: Sequence[str],
    classes: ClassSet,
) -> float:
    """Of pairs of true and predicted indices, each into its own names."""
    tables = np.full((2, IGNORE + 1), IGNORE, np.uint8)
    for table, names in zip(tables, (labelled, predicted), strict=True):
        table[: len(names)] = [*map(classes.index_of, names)]
    counts = [count_confusion(tables[0][ids], tables[1][at], len(classes)) for ids, at in pairs]
    return Scores(classes, np.sum(counts, 0)).mean_iou()


@cache
def labelled_frames(name: str) -> Frames:
    folder = datasets_root() / name
    return {
        path: np.array(Image.open(folder / "labels" / f"{path.stem}.png"))
        for path in sorted((folder / "images").iterdir())
    }


@cache
def _features() -> Features:
    return Features(read_weights(DEFAULT_MODEL), _SETTINGS)


@cache
def _zoo() -> Predictor:
    return Predictor(settings=_SETTINGS)


def rows(dev: slice) -> dict[str, tuple[Callable[[np.random.Generator], Result], int]]:
    """Each with its number of draws. `dev` picks the frames on which UAVid is scored."""
    return {
        "uavid-zoo": (partial(uavid_zoo, dev), 1),
        "uavid-clicks": (partial(uavid, "clicks", dev), 3),
        "uavid-masks": (partial(uavid, "masks", dev), 3),
        "uavid-all-masks": (partial(uavid, "all", dev), 1),
        "nepal-zoo": (partial(one_map_zoo, "nepal"), 1),
        "nepal": (partial(one_map, "nepal"), 3),
        "zanzibar-zoo": (partial(one_map_zoo, "zanzibar"), 1),
        "zanzibar": (partial(one_map, "zanzibar"), 3),
        "stanford": (stanford, 3),
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.teaching", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=rows(slice(None)))
    parser.add_argument("--quick", action="store_true", help="score every third frame of UAVid")
    options = parser.parse_args(arguments)
    reuse_freed_memory()
    print("| row | IoU: mean (each draw) | its own estimates | zooms |\n|---|---|---|---|")
    table = rows(slice(1, None, 3) if options.quick else slice(None))
    for row in options.only or table:
        measure, draws = table[row]
        results = [measure(np.random.default_rng(draw)) for draw in range(draws)]
        figures = {name: [at.scores[name] for at in results] for name in results[0].scores}
        lessons = [at.taught for at in results if at.taught]
        estimates = [at.estimate for at in lessons]
        cells = (
            [
                f"{name} {statistics.fmean(own):.1f} ({', '.join(f'{at:.1f}' for at in own)})"
                for name, own in figures.items()
            ],
            [f"{at.mean_iou:.0f} ({at.low:.0f} to {at.high:.0f})" for at in estimates],
            [f"{at.zoom:g}" for at in lessons],
        )
        print(f"| {row} | {' | '.join(map('; '.join, cells))} |", flush=True)


if __name__ == "__main__":
    main()
