"""Check lists of objects and counts of tracks beyond `benchmarks.sites`, and print a table."""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from eagle_d2 import DEFAULT_MODEL
from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.classes import ClassSet
from eagle_d2.data import get_dataset, town
from eagle_d2.data.dataset import datasets_root
from eagle_d2.errors import InputError
from eagle_d2.media import Box, read_image
from eagle_d2.media.video import VideoFrame, writing_video
from eagle_d2.runtime import Predictor, TrackedFrame, find_objects, track_objects
from eagle_d2.runtime.objects.camera import camera_motion
from eagle_d2.runtime.objects.finding import objects_in
from eagle_d2.runtime.objects.tracking import Tracker
from eagle_d2.runtime.video.motion import with_motion

from .command import run_predict
from .maps import write_town_map
from .sites import connected_boxes, list_scores

_NAMES = ("car", "person")
_IN_TOWN = {town.CATEGORIES.index(name): name for name in _NAMES}
_LEAST_LABELLED = 10  # pixels of a true object in UAVid
_RATE, _FRAMES = 15, 300
_LEAST_SHOWN = 100  # pixels that a thing of the town must show in some frame, to be counted as true
_CAR_PARK = Box(270, 1320, 1110, 2048)

Figures = dict[str, str]


def uavid(model: str, options: argparse.Namespace) -> Figures:
    """Its labels know no single objects, so their connected parts stand in for them."""
    predictor, classes = Predictor(model), ClassSet()

    def cases() -> Iterable[tuple[np.ndarray, dict[str, np.ndarray]]]:
        for frame in get_dataset("uavid_small_dev").frames(labelled=True)[::5]:
            labels = frame.read_labels(classes)
            assert labels is not None
            masks = {name: labels == classes.index_of(name) for name in _NAMES}
            truth = {name: connected_boxes(mask, _LEAST_LABELLED) for name, mask in masks.items()}
            yield read_image(frame.image), truth

    return {
        f"UAVid {name} F1, parts / list": f"{parts:.1f} / {listed:.1f}"
        for name, (parts, listed) in list_scores(predictor, cases()).items()
    }


def car_park(model: str, options: argparse.Namespace) -> Figures:
    predictor, path = Predictor(model), datasets_root() / "samples/rasters/river_black_margin.tif"
    parts = connected_boxes(predictor(path)[_CAR_PARK.slices] == predictor.classes.index("car"))
    cars = [car for car in find_objects(predictor, path, ["car"]) if car.box.overlap(_CAR_PARK)]
    return {"car park, parts / list": f"{len(parts)} / {len(cars)}"}


def flight(model: str, options: argparse.Namespace) -> Figures:
    """The tracks in a flight through the town: in its true masks, and in the model's."""
    figures, predictor = {}, Predictor(model)
    for seed in options.towns:
        renderings = list(town.fly(seed, _FRAMES, _RATE))
        frames = [VideoFrame(one.image, Fraction(n, _RATE), n) for n, one in enumerate(renderings)]
        with tempfile.TemporaryDirectory() as directory:
            with writing_video(path := Path(directory, "town.mp4"), Fraction(_RATE)) as write:
                for frame in frames:
                    write(frame)
            counted = _totals(track_objects(predictor, path, _NAMES))
        ideal = _totals(_tracked(frames, [one.labels for one in renderings]))
        totals = _true_totals(renderings), ideal, counted
        for name in _NAMES:
            key = f"town {seed} {name}, truth / true masks / model"
            figures[key] = " / ".join(str(total[name]) for total in totals)
    return figures


def memory(model: str, options: argparse.Namespace) -> Figures:
    figures = {}
    with tempfile.TemporaryDirectory() as directory:
        path, output = Path(directory, "map.tif"), Path(directory, "out")
        for size in ((8192, 8192), (32768, 8192)):
            write_town_map(path, size, Box.of(size), tiled=True, compress="jpeg")
            run = run_predict([path, "--model", model, "--save", "objects"], output)
            count = len((output / "objects.csv").read_bytes().splitlines()) - 1
            figures[f"{size[1]}x{size[0]} map"] = f"{count} objects, {run.gigabytes:.2f} GB"
    return figures


def _true_totals(renderings: Iterable[town.Rendering]) -> Counter[str]:
    things = {
        (name, thing)
        for _, labels, _, numbers in renderings
        for index, name in _IN_TOWN.items()
        for thing in np.flatnonzero(np.bincount(numbers[labels == index]) >= _LEAST_SHOWN).tolist()
    }
    return Counter(name for name, _ in things)


def _tracked(frames: Iterable[VideoFrame], masks: Iterable[np.ndarray]) -> Iterator[TrackedFrame]:
    tracker = Tracker()
    for moved, labels in zip(with_motion(frames), masks, strict=True):
        image, seconds, number = moved.frame
        found = objects_in(labels, np.full_like(labels, 255), _IN_TOWN)
        frame = TrackedFrame(number, float(seconds), found)
        yield from tracker.add(frame, image, camera_motion(moved.flow, image))
    yield from tracker.finish()


def _totals(frames: Iterable[TrackedFrame]) -> Counter[str]:
    tracks = {(one.name, one.track) for frame in frames for one in frame.objects}
    return Counter(name for name, _ in tracks)


MEASURES: dict[str, Callable[[str, argparse.Namespace], Figures]] = {
    measure.__name__: measure for measure in (uavid, car_park, flight, memory)
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.objects", description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL, help="as for `predict`")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--towns", nargs="+", type=int, default=[0, 1], metavar="SEED")
    options = parser.parse_args(arguments)
    reuse_freed_memory()
    print(f"| | {options.model} |\n|---|---|")
    for name in options.only:
        for key, value in MEASURES[name](options.model, options).items():
            print(f"| {key} | {value} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from error
