"""What clicks on the page of `eagle-d2 label` are worth."""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from eagle_d2 import DEFAULT_MODEL
from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.classes import IGNORE, ClassSet
from eagle_d2.media import Box
from eagle_d2.media.labels import Labels, Shape, read_labels
from eagle_d2.runtime import read_weights
from eagle_d2.runtime.labelling import Desk
from eagle_d2.runtime.labelling.board import READY, Board
from eagle_d2.runtime.labelling.masks import draw_ids
from eagle_d2.runtime.teaching import Features, teach

from .teaching import UAVID, Frames, clicks, labelled_frames, mean_iou

_GUIDED, _RANDOM, _DRAWS = 100, 200, 3


def guided(random: np.random.Generator, aim: Literal["dot", "view", "frame"]) -> Labels:
    """One random click on each class, as the page asks, and then where "next" leads."""
    frames = _footage()
    with _desk() as desk:
        numbers = {shot.path: number for number, shot in enumerate(desk.pictures)}

        def click(path: Path, label: int, x: float, y: float) -> None:
            desk.store.draw(numbers[path], UAVID[label], np.array([(x, y)]))

        for picture in clicks(frames, UAVID, random, 1).pictures:
            for mark in picture.marks:
                assert isinstance(mark, Shape)
                click(picture.shot.path, mark.label, mark.geometry.x, mark.geometry.y)
        for _ in range(_GUIDED - len(UAVID)):
            advice = desk.advice()
            assert advice is not None
            truth = frames[path := advice.view.path]
            if aim == "dot":
                click(path, *nearest_known(truth, *advice.point))
            else:
                ids, _ = desk.ids(numbers[path], truth.shape, Box.of(truth.shape))
                seen = in_view(truth, *advice.point) if aim == "view" else truth
                click(path, *largest_error(seen, ids))
        return read_labels(desk.directory / "labels", desk.footage)


def in_view(truth: np.ndarray, x: float, y: float) -> np.ndarray:
    """Unknown outside what the page shows: half of each side, around that point."""
    height, width = truth.shape
    half = Box.of((height // 2, width // 2)).moved(int(y) - height // 4, int(x) - width // 4)
    shown = np.full_like(truth, IGNORE)
    if box := half.overlap(Box.of((height, width))):
        shown[box.slices] = truth[box.slices]
    return shown


def nearest_known(truth: np.ndarray, x: float, y: float) -> tuple[int, float, float]:
    """The class, x and y of the nearest pixel that has a true class."""
    known = np.argwhere(truth != IGNORE)
    row, column = known[np.square(known + 0.5 - (y, x)).sum(1).argmin()].tolist()
    return int(truth[row, column]), column + 0.5, row + 0.5


def largest_error(truth: np.ndarray, ids: np.ndarray) -> tuple[int, float, float]:
    """The class, x and y of the innermost pixel of the largest wrong region of one true class."""
    regions = []
    for label in range(len(UAVID)):
        wrong = ((truth == label) & (ids != label)).astype(np.uint8)
        count, numbers, facts, _ = cv2.connectedComponentsWithStats(wrong, connectivity=4)
        if count > 1:
            largest = 1 + facts[1:, cv2.CC_STAT_AREA].argmax()
            regions.append((facts[largest, cv2.CC_STAT_AREA], label, numbers == largest))
    _, label, inside = max(regions, key=lambda region: region[0])
    depths = cv2.distanceTransform(np.pad(inside, 1).astype(np.uint8), cv2.DIST_L2, 3)
    y, x = divmod(int(depths.argmax()), depths.shape[1])
    return label, x - 0.5, y - 0.5


def by_class(random: np.random.Generator) -> Labels:
    return clicks(_footage(), UAVID, random, _RANDOM // len(UAVID))


def anywhere(random: np.random.Generator) -> Labels:
    """One click on each class, as in `guided`, and the others on any pixel."""
    frames = _footage()
    with _desk() as desk:
        numbers = {shot.path: number for number, shot in enumerate(desk.pictures)}
        for picture in clicks(frames, UAVID, random, 1).pictures:
            for mark in picture.marks:
                assert isinstance(mark, Shape)
                point = np.array(mark.geometry.coords)
                desk.store.draw(numbers[picture.shot.path], UAVID[mark.label], point)
        for number in random.integers(len(frames), size=_RANDOM - len(UAVID)).tolist():
            truth = frames[desk.pictures[number].path]
            y, x = random.choice(np.argwhere(truth != IGNORE))
            desk.store.draw(number, UAVID[truth[y, x]], np.array([(x + 0.5, y + 0.5)]))
        return read_labels(desk.directory / "labels", desk.footage)


def score(labels: Labels) -> float:
    """The mean IoU of `teach`'s model at zoom 1, on masks drawn as the page draws them."""
    taught, pairs = teach(_features(), labels, 1), []
    for board, truth in _scored():
        pairs.append((truth, draw_ids(board, taught.head, truth.shape, Box.of(truth.shape))))
    return mean_iou(pairs, UAVID, taught.model.classes, ClassSet(UAVID))


@contextmanager
def _desk() -> Iterator[Desk]:
    features = Features(read_weights(DEFAULT_MODEL))
    with (
        tempfile.TemporaryDirectory() as folder,
        Desk([*_footage()], Path(folder), features) as desk,
    ):
        desk.store.remove_classes(list(desk.store.work.colours))
        for name in UAVID:
            desk.store.add_class(name)
        desk.lookout.wait()
        yield desk


def _footage() -> Frames:
    return dict(list(labelled_frames("uavid_small/train").items())[1::4])


@cache
def _scored() -> list[tuple[Board, np.ndarray]]:
    scored = []
    for path, truth in list(labelled_frames("uavid_small/dev").items())[1::3]:
        board = Board(_features(), path, 1)
        with _features().running(path, board.grid) as run:
            board.states[[*map(run, board.grid.tiles)]] = READY
        scored.append((board, truth))
    return scored


@cache
def _features() -> Features:
    return Features(read_weights(DEFAULT_MODEL))


def main(arguments: Sequence[str] | None = None) -> None:
    argparse.ArgumentParser("python -m benchmarks.labelling", description=__doc__).parse_args(
        arguments
    )
    reuse_freed_memory()
    rows: dict[str, Callable[[np.random.Generator], Labels]] = {
        f"{_GUIDED}, on the dot": partial(guided, aim="dot"),
        f"{_GUIDED}, on the largest error in view": partial(guided, aim="view"),
        f"{_GUIDED}, on the largest error in the frame": partial(guided, aim="frame"),
        f"{_RANDOM}, on any pixels": anywhere,
        f"{_RANDOM}, as many on each class": by_class,
    }
    print("| clicks | mean IoU (each draw) |\n|---|---|")
    for row, label in rows.items():
        scores = [score(label(np.random.default_rng(draw))) for draw in range(_DRAWS)]
        each = ", ".join(f"{at:.1f}" for at in scores)
        print(f"| {row} | {statistics.fmean(scores):.1f} ({each}) |", flush=True)


if __name__ == "__main__":
    main()
