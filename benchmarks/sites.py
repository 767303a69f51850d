"""Score models on sites that they were not trained on, with no flags, and print a table."""

import argparse
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import spearmanr

from eagle_d2 import DEFAULT_MODEL
from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.classes import IGNORE, IGNORED_CATEGORY, OTHER, SIX_CLASSES, ClassSet
from eagle_d2.classes.scores import Scores, count_confusion
from eagle_d2.data import Dataset, LabelFormat, Layout, get_dataset
from eagle_d2.data.dataset import datasets_root
from eagle_d2.errors import InputError
from eagle_d2.media import open_source, read_image
from eagle_d2.media.regions import RegionFile
from eagle_d2.runtime import Predictor
from eagle_d2.runtime.objects.finding import objects_in
from eagle_d2.runtime.predictor import ImageLike
from eagle_d2.runtime.zoo import INDEX_FILE, read_index
from eagle_d2.storage import write_json

_LEAST_PIXELS, _LEAST_OVERLAP = 100, 0.3  # of a predicted object, and its IoU with a true box
_TIMED_FRAMES = 7

STANFORD = LabelFormat(
    dict(enumerate((IGNORED_CATEGORY, "pavement", "road", "building", "terrain", "tree")))
)
SWISS = LabelFormat(
    {
        (181, 0, 0): "building",
        (135, 135, 135): "road",
        (31, 123, 22): "plants",
        (6, 0, 130): "car",
        (189, 107, 0): "unpaved",
        (0, 168, 255): "water",
        (240, 255, 0): "person",
        (128, 0, 128): "tracks",
        (237, 237, 237): "structures",
        (0, 0, 0): IGNORED_CATEGORY,
    }
)


class Scored(NamedTuple):
    """What one pass over a labelled set gives."""

    scores: Scores
    frames: list[tuple[float, float]]  # the trust score and the pixel accuracy of each


def uavid(predictor: Predictor) -> dict[str, float]:
    scores = _scored_uavid(predictor).scores
    return {"UAVid mIoU": scores.mean_iou(), "UAVid person": scores.iou()["person"]}


def stanford(predictor: Predictor) -> dict[str, float]:
    return {"Stanford mIoU": _scored_stanford(predictor).scores.mean_iou()}


def swiss(predictor: Predictor) -> dict[str, float]:
    return {"Swiss mIoU": _scored_swiss(predictor).scores.mean_iou()}


def trust(predictor: Predictor) -> dict[str, float]:
    """The rank correlation of trust and accuracy, over the frames of the three sets together."""
    sets = (_scored_uavid, _scored_stanford, _scored_swiss)
    frames = [frame for scored in sets for frame in scored(predictor).frames]
    return {"trust correlation": float(spearmanr(*zip(*frames, strict=True)).statistic)}


def maps(predictor: Predictor) -> dict[str, float]:
    """The mean over the maps of the buildings' IoU, among the pixels that hold data."""
    ious = []
    for path in sorted(_folder("maps").glob("*.tif")):
        hits = union = 0
        with open_source(path) as source:
            outlines = RegionFile(path.with_suffix(".geojson")).on(source)
            for box, ids in predictor.pieces(source):
                truth = np.zeros(box.size, bool)
                for outline in outlines:
                    if common := outline.box.overlap(box):
                        truth[common.within(box).slices] |= outline.mask(common)
                found = ids == predictor.classes.index("building")
                hits += int((found & truth).sum())
                union += int(((found | truth) & (ids != IGNORE)).sum())
        ious.append(100 * hits / union)
    return {"maps IoU": statistics.fmean(ious)}


def objects(site: str, name: str, predictor: Predictor) -> dict[str, float]:
    coco = json.loads((_folder(site) / "boxes.json").read_bytes())

    def truth(image: int) -> dict[str, np.ndarray]:
        boxes = [box["bbox"] for box in coco["annotations"] if box["image_id"] == image]
        return {name: np.reshape(boxes, (-1, 4))}

    cases = [
        (_folder(site) / "images" / one["file_name"], truth(one["id"])) for one in coco["images"]
    ]
    parts, listed = list_scores(predictor, cases)[name]
    return {f"{site} F1": parts, f"{site} list F1": listed}


def list_scores(
    predictor: Predictor, cases: Iterable[tuple[ImageLike, Mapping[str, np.ndarray]]]
) -> dict[str, list[float]]:
    """For each class with true boxes, the F1 of plain connected parts and of the object list."""
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 2)))  # hits and boxes of each
    for image, truths in cases:
        ids, confidence, _ = predictor.predict(image)
        zoom = predictor.scale_of(image).factor((ids.shape[0], ids.shape[1]))
        for name, truth in truths.items():
            index = predictor.classes.index(name)
            boxes = [one.box for one in objects_in(ids, confidence, {index: name}, zoom)]
            listed = np.reshape([(box.left, box.top, *box.size[::-1]) for box in boxes], (-1, 4))
            for way, found in enumerate((connected_boxes(ids == index), listed)):
                sums[name][way] += count_matches(found, truth), len(found) + len(truth)
    return {name: (200 * own[:, 0] / own[:, 1]).tolist() for name, own in sums.items()}


def speed(predictor: Predictor) -> dict[str, float]:
    """The median, from a 960x540 frame in memory to its class indices."""
    seconds = []
    for frame in get_dataset("uavid_small_dev").frames(labelled=False)[:_TIMED_FRAMES]:
        image, started = read_image(frame.image), time.perf_counter()
        predictor(image)
        seconds.append(time.perf_counter() - started)
    return {"seconds": statistics.median(seconds)}


def connected_boxes(mask: np.ndarray, least_pixels: int = _LEAST_PIXELS) -> np.ndarray:
    """(N, 4): left, top, width and height of each part that is large enough."""
    parts = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    return parts[parts[:, cv2.CC_STAT_AREA] >= least_pixels, :4]


def count_matches(found: np.ndarray, truth: np.ndarray) -> int:
    """The most pairs of boxes that overlap enough, with no box in two of them."""
    first, second = found[:, None], truth[None]
    # In small steps, as mypy takes minutes over NumPy's overloads when they are nested.
    first_start, second_start = first[..., :2], second[..., :2]
    first_end, second_end = first_start + first[..., 2:], second_start + second[..., 2:]
    starts, ends = np.maximum(first_start, second_start), np.minimum(first_end, second_end)
    common = (ends - starts).clip(min=0).prod(2)
    union = first[..., 2:].prod(2) + second[..., 2:].prod(2) - common
    fits = common >= _LEAST_OVERLAP * union
    return int(fits[linear_sum_assignment(fits, maximize=True)].sum())


@lru_cache(1)
def _scored_uavid(predictor: Predictor) -> Scored:
    return score_set(predictor, get_dataset("uavid_small_dev"), ClassSet(SIX_CLASSES), {})


@lru_cache(1)
def _scored_stanford(predictor: Predictor) -> Scored:
    """Its pavements are `other`, which counts as a class. It labels no cars or people."""
    classes = ClassSet(("road", "building", "tree", "terrain", "pavement"))
    return score_set(predictor, site_set("stanford", STANFORD), classes, {OTHER: "pavement"})


@lru_cache(1)
def _scored_swiss(predictor: Predictor) -> Scored:
    """Its lawns are unpaved ground, as its fields are, and its plants are trees and tall crops."""
    classes = ClassSet(("road", "building", "car", "plants", "unpaved"))
    renamed = {"tree": "plants", "terrain": "unpaved"}
    return score_set(predictor, site_set("swiss", SWISS), classes, renamed)


def score_set(
    predictor: Predictor, dataset: Dataset, classes: ClassSet, renamed: Mapping[str, str]
) -> Scored:
    table = np.array([classes.index_of(renamed.get(name, name)) for name in predictor.classes])
    total, frames = np.zeros((len(classes),) * 2, np.int64), []
    for frame in dataset.frames(labelled=True):
        predicted, labels = predictor.predict(frame.image), frame.read_labels(classes)
        assert labels is not None
        confusion = count_confusion(labels, table.take(predicted.ids, mode="clip"), len(classes))
        total += confusion
        if confusion.any() and (score := predicted.trust.score) is not None:
            frames.append((score, confusion.trace() / confusion.sum()))
    return Scored(Scores(classes, total), frames)


def site_set(name: str, label_format: LabelFormat) -> Dataset:
    return Dataset(name, f"sites/{name}", [Layout("images", "labels", label_format)])


def _folder(site: str) -> Path:
    if not (folder := datasets_root() / "sites" / site).is_dir():
        raise InputError(f"{folder} does not exist. Set DETECTRON2_DATASETS.")
    return folder


MEASURES: dict[str, Callable[[Predictor], dict[str, float]]] = {
    "uavid": uavid,
    "maps": maps,
    "cars": partial(objects, "cars", "car"),
    "people": partial(objects, "people", "person"),
    "stanford": stanford,
    "swiss": swiss,
    "trust": trust,
    "speed": speed,
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sites", description=__doc__)
    parser.add_argument("models", nargs="*", default=[DEFAULT_MODEL], help="as for `predict`")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--record", action="store_true", help="write them into the zoo's index")
    options = parser.parse_args(arguments)
    if options.record and (unknown := set(options.models) - read_index().keys()):
        parser.error(f"--record is for the zoo's models, not {', '.join(sorted(unknown))}")
    reuse_freed_memory()
    for row, model in enumerate(options.models):
        predictor = Predictor(model)
        if predictor.classes != ClassSet(SIX_CLASSES).names:
            raise InputError(f"{model} does not have the classes {', '.join(SIX_CLASSES)}.")
        figures: dict[str, Any] = {}
        for name in options.only:
            figures |= {key: round(value, 2) for key, value in MEASURES[name](predictor).items()}
        if not row:
            print(f"| model | {' | '.join(figures)} |\n|---{'|---' * len(figures)}|")
        print(f"| {model} | {' | '.join(map(str, figures.values()))} |", flush=True)
        if options.record:
            index = read_index()
            index[model]["sites"] = index[model].get("sites", {}) | figures
            write_json(INDEX_FILE, index)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from error
