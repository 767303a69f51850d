"""`teach`'s learner on the tiles that are ready, quick enough to follow every click."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import find_name
from eagle_d2.media.footage import Shot
from eagle_d2.media.labels import PictureLabels, Shape
from eagle_d2.spacing import evenly_spaced

from ..teaching.estimate import Estimate, estimate
from ..teaching.examples import FOUND, Examples, spots_by_tile, weighed
from ..teaching.features import described
from ..teaching.learner import Head, Learner, Space, untaught_head
from .board import READY, WAITING, Board
from .lookout import Lookout
from .store import Work

_SURVEY_SPOTS, _SPOTS_OF_A_TILE, _SURVEY_TILES = 2000, 200, 300
_SPOTS_OF_A_MARK, _SPOTS_OF_A_CLASS = 48, 120
# Spots of a class, and the clicks that they all count as. With more, a new class's first click
# would claim little but its own spot, and with less all that is a little like it.
_STAND_INS, _STAND_IN_WORTH = 24, 0.3


class Survey(NamedTuple):
    space: Space
    tiles: list[tuple[Board, int]]
    owners: np.ndarray  # (M,): the place in `tiles` of each of the space's spots
    ready: int  # how many tiles there were to choose from


class _Spots(NamedTuple):
    found: np.ndarray  # (N,) of the type FOUND
    described: Tensor  # (N, D)


@dataclass
class Lesson:
    """What the marks have taught so far."""

    names: list[str]  # of the head's classes
    head: Head
    survey: Survey
    base_names: Sequence[str]
    examples: Examples  # without the stand-ins, as is `described`
    described: Tensor
    learner: Learner | None  # if it learned from those alone

    @cached_property
    def estimate(self) -> Estimate | None:
        """Of the classes that have marks. None until there are two."""
        used, labels = np.unique(self.examples.labels, return_inverse=True)
        if len(used) < 2:
            return None
        names, examples = [self.names[at] for at in used], self.examples._replace(labels=labels)
        if (learner := self.learner) is None:
            learner = Learner(names, self.base_names, self.survey.space, examples, self.described)
            learner.learn()
        return estimate(names, examples, learner.held_out().numpy(), learner.shares.numpy())


class Pupil:
    def __init__(self, lookout: Lookout, pictures: Sequence[Shot]) -> None:
        self._lookout, self._pictures = lookout, pictures
        self._base_names = lookout.features.weights.classes
        self._survey: Survey | None = None
        self._spots: dict[tuple[int, Any], _Spots] = {}  # by picture and geometry
        self._latest: tuple[object, Lesson] | None = None
        self._lock = threading.Lock()

    def refresh_survey(self, is_last: bool) -> None:
        """Whenever the ready tiles have doubled, and once more when no others will follow."""
        boards = list(self._lookout.boards.values())
        tiles = [(at, int(n)) for at in boards for n in np.flatnonzero(at.states == READY)]
        known = self._survey.ready if self._survey else 0
        if len(tiles) <= known or len(tiles) < known * (1.1 if is_last else 2):
            return
        random, chosen = np.random.default_rng(0), evenly_spaced(tiles, _SURVEY_TILES)
        count, parts, owners = min(-(-_SURVEY_SPOTS // len(chosen)), _SPOTS_OF_A_TILE), [], []
        for owner, (board, number) in enumerate(chosen):
            if (stored := board.stored(number)) is not None:
                box, core = board.grid.tiles[number]
                places = random.integers(core[:2], core[2:], (count, 2))
                rows = described(stored, board.grid, box, places)
                parts.append(rows[~rows[:, 0].isnan()])
                owners += [owner] * len(parts[-1])
        if len(owners) > 2:
            torch.optim.LBFGS([torch.zeros(1)])  # its imports would delay the first click
            space = Space(torch.cat(parts), self._lookout.features.widths)
            self._survey = Survey(space, chosen, np.array(owners), len(tiles))

    def stamp(self, work: Work) -> tuple[int, ...]:
        """Changes when the same marks would teach something else."""
        waiting = 0
        for picture in work.marks:
            board = self._lookout.boards.get(self._pictures[picture].path)
            marks = [mark.geometry for mark in work.shown(picture)]
            waiting += int((board.states[board.under(marks)] == WAITING).sum()) if board else 1
        return self._survey.ready if self._survey else 0, waiting

    def lesson(self, work: Work) -> Lesson | None:
        """None until a tile is ready, or if no class has a mark or is the base model's."""
        with self._lock:
            key, survey = (work, self.stamp(work)), self._survey
            if self._latest is None or self._latest[0] != key:
                if survey is None or (lesson := self._learn(work, survey)) is None:
                    return None
                self._latest = key, lesson
            return self._latest[1]

    def _learn(self, work: Work, survey: Survey) -> Lesson | None:
        space, marked = survey.space, self._marked_spots(work)
        used = {name for name, _ in marked}
        names = [at for at in work.colours if at in used or self._is_known(at)]
        if not names:
            return None
        found = np.concatenate([np.zeros(0, FOUND), *(spots.found for _, spots in marked)])
        found["label"] = [names.index(name) for name, spots in marked for _ in spots.found]
        found["tile"] = np.unique(found[["picture", "tile"]], return_inverse=True)[1]
        paths = [shot.path for shot in self._pictures]
        examples, kept = weighed(found, paths, np.random.default_rng(0), _SPOTS_OF_A_CLASS)
        rows = torch.cat([space.survey[:0].half(), *(spots.described for _, spots in marked)])
        rows = rows[kept].float()
        head, learner = untaught_head(names, self._base_names, len(space.mean)), None
        if marked and len(names) > 1:
            lacking = [at for at, name in enumerate(names) if name not in used]
            both = _with_stand_ins(examples, rows, lacking, head, space)
            learner = Learner(names, self._base_names, space, *both)
            head, learner = learner.learn(), None if lacking else learner
        return Lesson(names, head, survey, self._base_names, examples, rows, learner)

    def _is_known(self, name: str) -> bool:
        return find_name(name, self._base_names) is not None

    def _marked_spots(self, work: Work) -> list[tuple[str, _Spots]]:
        """Of each mark whose tiles are ready, with its class."""
        marked, current = [], {}
        for picture in sorted(work.marks):
            for mark in work.shown(picture):
                key = picture, mark.geometry
                if (spots := self._spots.get(key) or self._spots_of(*key)) is not None:
                    current[key] = spots
                    marked += [(str(mark.name), spots)] if len(spots.found) else []
        self._spots = current
        return marked

    def _spots_of(self, picture: int, geometry: Any) -> _Spots | None:
        shot, random = self._pictures[picture], np.random.default_rng(0)
        if (board := self._lookout.boards.get(shot.path)) is None:
            return None
        grid, numbers = board.grid, board.under([geometry])
        labels, found = PictureLabels(shot, grid.size, [Shape(0, geometry)]), [np.zeros(0, FOUND)]
        for number in numbers[board.states[numbers] == READY]:
            for part in spots_by_tile(labels, grid._replace(tiles=[grid.tiles[number]]), random):
                part["picture"], part["tile"] = picture, number
                found.append(part)
        spots = random.permutation(np.concatenate(found))[:_SPOTS_OF_A_MARK]
        assert self._survey is not None
        rows = torch.full((len(spots), len(self._survey.space.mean)), torch.nan)
        for number in np.unique(spots["tile"]):
            if (stored := board.stored(number)) is not None:
                own = spots["tile"] == number
                rows[own] = described(stored, grid, grid.tiles[number].box, spots["place"][own])
        if (board.states[numbers] == WAITING).any():
            return None
        on_data = ~rows[:, 0].isnan()
        return _Spots(spots[on_data.numpy()], rows[on_data].half())


def _with_stand_ins(
    examples: Examples, rows: Tensor, lacking: Sequence[int], untaught: Head, space: Space
) -> tuple[Examples, Tensor]:
    """Until a class of the base model's has a mark, spots where that model sees it stand in."""
    seen, random = F.linear(space.survey, *untaught).argmax(1).numpy(), np.random.default_rng(0)
    for label in lacking:
        spots = random.permutation(np.flatnonzero(seen == label))[:_STAND_INS]
        weights = np.full(len(spots), _STAND_IN_WORTH / _STAND_INS, np.float32)
        examples = examples._replace(
            labels=np.concatenate([examples.labels, seen[spots]]),
            weights=np.concatenate([examples.weights, weights]),
        )
        rows = torch.cat([rows, space.survey[torch.from_numpy(spots)]])
    return examples, rows
