"""Where a label would help most: where the pupil is unsure, and has been told little."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.media import Box
from eagle_d2.media.labels.marks import rectangle

from ..teaching.features import rescaled
from .board import Board, View
from .masks import tile_logits
from .pupil import Lesson

_PHOTO_TILES = 40  # a picture with more is offered in parts
_PART = (3, 4)  # tiles down and across
_PRIOR_SPOTS = 10  # so that a part with few surveyed spots does not win by chance
_PRIOR_LABELS = 3
_BLUR = 11  # pixels of the logits; a thin line of doubt is only the edge between two classes


class Advice(NamedTuple):
    view: View
    point: tuple[float, float]  # x, y


class Adviser:
    def __init__(self) -> None:
        self._offers = Counter[View]()

    def advise(self, lesson: Lesson, marks: Mapping[Path, Sequence[Any]]) -> Advice | None:
        """`marks` has the geometries on each picture that can be labelled."""
        survey = lesson.survey
        if len(lesson.names) < 2:
            return None
        logits = F.linear(survey.space.survey, *lesson.head)
        # A rare class counts as much in the mean IoU as a common one, and a class that has many
        # labels gains little from one more.
        labels = np.bincount(lesson.examples.labels, lesson.examples.weights, len(lesson.names))
        rarity = (logits.softmax(1).mean(0) + 0.005) ** -0.5
        rarity /= torch.from_numpy(labels + _PRIOR_LABELS).float()
        doubts = np.bincount(survey.owners, _doubt(logits.T, rarity).numpy(), len(survey.tiles))
        counts = np.bincount(survey.owners, minlength=len(survey.tiles))
        parts, boards = defaultdict[View, list[int]](list), {}
        for owner, (board, number) in enumerate(survey.tiles):
            if board.path in marks:
                parts[_part_of(board, number)].append(owner)
                boards[board.path] = board

        def promise(view: View) -> float:
            told = shapely.intersects(np.array(marks[view.path], object), rectangle(view.box)).sum()
            doubt = doubts[parts[view]].sum() / (counts[parts[view]].sum() + _PRIOR_SPOTS)
            # A part that was offered and got no label falls far back.
            return doubt / (1 + told) / 4 ** max(self._offers[view] - told, 0)

        if not parts:
            return None
        view = max(parts, key=promise)
        self._offers[view] += 1
        return Advice(view, _most_doubtful(boards[view.path], view.box, lesson, rarity))


def _doubt(logits: Tensor, rarity: Tensor) -> Tensor:
    """From (C, ...) to (...). It is high where two classes are about as likely."""
    best, classes = logits.softmax(0).topk(2, 0)
    return (1 - best[0] + best[1]) * rarity[classes].mean(0)


def _part_of(board: Board, number: int) -> View:
    grid = board.grid
    whole, tile = Box.of(grid.size), grid.tiles[number]
    if len(grid.tiles) <= _PHOTO_TILES:
        return View(board.path, whole)
    height, width = rescaled(tile.box.within(tile.box), grid.scaled, grid.size).size
    return View(board.path, next(tile.core.cells((_PART[0] * height, _PART[1] * width), whole)))


def _most_doubtful(board: Board, box: Box, lesson: Lesson, rarity: Tensor) -> tuple[float, float]:
    grid, found = board.grid, [(0.0, (box.left + box.right) / 2, (box.top + box.bottom) / 2)]
    for number in board.within(box):
        if (stored := board.stored(number)) is not None:
            maps = tile_logits(stored, lesson.head)
            speckled = _doubt(maps[:-1], rarity) * maps[-1]
            doubts = F.avg_pool2d(speckled[None], _BLUR, 1, _BLUR // 2)[0].numpy()
            tile = rescaled(grid.tiles[number].box, grid.scaled, grid.size)
            shares = (
                np.array(np.unravel_index(doubts.argmax(), doubts.shape)) + 0.5
            ) / doubts.shape
            y, x = (shares * tile.size + tile[:2]).tolist()
            if box.top <= y < box.bottom and box.left <= x < box.right:
                found.append((float(doubts.max()), x, y))
    return max(found)[1:]
