"""The zoo's models, through `Predictor` and through `eagle-d2 predict`."""

import itertools
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from PIL import Image

from eagle_d2.runtime import Predictor

from .command import run_predict
from .harness import Job, Row, race
from .inputs import scaled_town_frame, write_town_video

_NOUNS = (
    "street", "house", "van", "hedge", "field", "pool", "boat", "tent", "bridge", "wall", "bench",
    "crane", "tower", "path", "shed",
)  # fmt: skip


def predicting(model: str, height: int, width: int) -> Job:
    return partial(Predictor(model), scaled_town_frame(height, width))


def predictor() -> Iterator[Row]:
    for name, height, width, limit in (
        ("fast", 540, 960, 0.15),
        ("fast", 2160, 3840, 0.5),
        ("best", 540, 960, 3),
    ):
        job = partial(predicting, f"street_to_uavid/{name}", height, width)
        results = race({"ours": job}, rounds=3 if name == "best" else 9, warm_up=1)
        seconds = results["ours"].seconds
        title = f"Predictor, {name}, {width}x{height}"
        yield Row(title, f"{seconds:.3f} s", "", "", f"{limit} s", seconds <= limit, results)


def vocabulary() -> Iterator[Row]:
    jobs = {f"{count} names": partial(_naming, count) for count in (7, 150)}
    results = race(jobs, rounds=2, warm_up=1)
    few, many = (results[name].seconds for name in jobs)
    yield Row(
        "Predictor, open_vocab, 960x540, 150 names",
        f"{many:.2f} s",
        f"{few:.2f} s (7 names)",
        f"{many / few:.2f}x the time",
        "1.5x",
        many <= 1.5 * few,
        results,
    )


def _naming(count: int) -> Job:
    names = (
        f"{adjective} {noun}"
        for adjective in (
            "red",
            "white",
            "blue",
            "grey",
            "old",
            "new",
            "big",
            "small",
            "wet",
            "dry",
        )
        for noun in _NOUNS
    )
    predictor = Predictor(classes=[*itertools.islice(names, count - 1), "other"])
    return partial(predictor, scaled_town_frame(540, 960))


def command() -> Iterator[Row]:
    """Whole runs, with start-up, reading, and all default outputs."""
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        sizes = {"960x540": (540, 960), "4K": (2160, 3840), "100 MP": (8736, 11648)}
        for name, size in sizes.items():
            Image.fromarray(scaled_town_frame(*size)).save(folder / f"{name}.jpg")
        for count in (100, 1000):
            write_town_video(folder / f"{count} frames.mp4", count)
        for file, model, options, gigabytes in (
            ("960x540.jpg", "fast", [], 2),
            ("960x540.jpg", "best", [], 4),
            ("4K.jpg", "fast", [], 2),
            ("100 MP.jpg", "fast", [], 4),
            ("100 MP.jpg", "best", [], 4),
            ("100 MP.jpg", "fast", ["--scale", "1"], 4),
            ("100 frames.mp4", "fast", [], 2),
            ("1000 frames.mp4", "fast", [], 2),
        ):
            arguments = [str(folder / file), "--model", f"street_to_uavid/{model}", *options]
            seconds, peak, _ = run_predict(arguments, folder / "out")
            title = " ".join(["predict", file, model, *options])
            measured = {"seconds": seconds, "gigabytes": peak}
            ours = f"{seconds:.1f} s, {peak:.2f} GB"
            yield Row(title, ours, "", "", f"{gigabytes} GB", peak < gigabytes, measured)
