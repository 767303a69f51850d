"""Runs the base model in the background, on the tiles that are needed soonest."""

import itertools
import logging
import operator
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eagle_d2.errors import InputError
from eagle_d2.media.footage import Shot

from ..teaching.features import Features
from ..teaching.survey import find_stills, surveyed_tiles
from .board import EMPTY, READY, WAITING, Board, View

logger = logging.getLogger(__name__)

_MOST_IN_VIEW = 150  # tiles; a large map would otherwise fill the cache
_TILES_BEFORE_PLANNING = 4  # so that the first masks need not share the processor with that


class Closed(Exception):
    """Ends a background thread."""


class Progress(NamedTuple):
    done: int
    total: int


class Lookout:
    """First come the marks in view, then the view, the other marks, and all that `teach` needs."""

    def __init__(
        self,
        features: Features,
        shots: Sequence[Shot],
        zoom: float,
        after_tile: Callable[[bool], None],
    ) -> None:
        """`after_tile` is called in the background, and told whether that was the last for now."""
        self.features, self.zoom = features, zoom
        self.boards: dict[Path, Board] = {}
        self.failures: dict[Path, str] = {}
        self.network_lock = threading.Lock()
        self._shots, self._after_tile = shots, after_tile
        self._view: View | None = None
        self._marks: Mapping[Path, Sequence[Any]] = {}
        self._plan: list[View] | None = None
        self._left: list[View] = []  # of the plan
        self._tiles_done, self._pauses, self._is_closed, self._is_idle = 0, 0, False, False
        self._changed = threading.Condition()
        self._open = ExitStack()  # holds the picture of the last tile
        self._running: tuple[Board, Callable[..., bool]] | None = None
        features.give_way = self._give_way
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._planner = threading.Thread(target=self._make_plan, daemon=True)

    def start(self) -> None:
        self._worker.start()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for thread in (self._worker, self._planner):
            if thread.is_alive():
                thread.join()

    def look_at(self, view: View) -> None:
        with self._changed:
            if view != self._view or not self._is_done(view):
                self._view, self._is_idle = view, False
                self._changed.notify_all()

    def set_marks(self, marks: Mapping[Path, Sequence[Any]]) -> None:
        with self._changed:
            self._marks, self._is_idle = marks, False
            self._changed.notify_all()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The tile that is being run waits, so that the user's request has every core."""
        with self._changed:
            self._pauses += 1
        try:
            yield
        finally:
            with self._changed:
                self._pauses -= 1
                self._changed.notify_all()

    def wait(self) -> None:
        """Until nothing is left to do."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._is_closed or (self._is_idle and self._plan is not None)
            )
            if self._is_closed:
                raise Closed

    def in_view(self, view: View) -> np.ndarray:
        """The tiles that are run for it, nearest first. Its board must exist."""
        board = self.boards[view.path]
        near = board.within(view.box)
        return near[board.states[near] != EMPTY][:_MOST_IN_VIEW]

    def view_progress(self, view: View) -> Progress | None:
        if (board := self.boards.get(view.path)) is None:
            return None
        states = board.states[self.in_view(view)]
        return Progress(int((states != WAITING).sum()), len(states))

    def is_cut(self, view: View) -> bool:
        """Whether it is so wide that only its middle gets masks."""
        board = self.boards[view.path]
        return bool((board.states[board.within(view.box)] != EMPTY).sum() > _MOST_IN_VIEW)

    def footage_progress(self) -> Progress | None:
        if (plan := self._plan) is None:
            return None
        return Progress(len(plan) - len(self._left), len(plan))

    def _is_done(self, view: View) -> bool:
        board = self.boards.get(view.path)
        return view.path in self.failures or (
            board is not None and bool((board.states[board.within(view.box)] != WAITING).all())
        )

    def _wishes(self) -> Iterator[tuple[Path, Callable[[Board], np.ndarray]]]:
        view, marks = self._view, self._marks
        if view is not None:
            yield (
                view.path,
                lambda board: np.intersect1d(
                    board.under(marks.get(board.path, ())), self.in_view(view)
                ),
            )
            yield view.path, lambda _: self.in_view(view)
        for path in marks:
            yield path, lambda board: board.under(marks[board.path])
        for tile in self._left:
            yield tile.path, partial(Board.within, box=tile.box)

    def _work(self) -> None:
        with self._open, suppress(Closed):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: not self._is_idle or self._is_closed)
                    self._give_way()
                    asked = self._view, self._marks, self._plan
                    self._left = [*itertools.dropwhile(self._is_done, self._left)]
                is_busy = self._step()
                try:
                    self._after_tile(not is_busy)
                except Exception as error:  # Finish waits for this thread
                    logger.exception("The footage could not be surveyed.")
                    self.failures |= dict.fromkeys(self.boards, str(error))
                if not is_busy or self._tiles_done >= _TILES_BEFORE_PLANNING:
                    self._start_planning()
                with self._changed:
                    now = self._view, self._marks, self._plan
                    self._is_idle = not is_busy and all(map(operator.is_, asked, now))
                    self._changed.notify_all()

    def _step(self) -> bool:
        """Whether there was anything to do."""
        for path, wanted in self._wishes():
            if path in self.failures:
                continue
            try:
                if (board := self.boards.get(path)) is None:
                    self.boards[path] = Board(self.features, path, self.zoom)
                    return True
                numbers = wanted(board)
                for number in numbers[board.states[numbers] == WAITING][:1]:
                    self._run(board, number)
                    return True
            except Closed:
                raise
            except Exception as error:  # the page must say why no masks come
                if not isinstance(error, InputError | OSError):
                    logger.exception("%s could not be looked at.", path)
                self.failures[path] = str(error)
        return False

    def _run(self, board: Board, number: int) -> None:
        if self._running is None or self._running[0] is not board:
            self._open.close()
            self._running = None
            running = self.features.running(board.path, board.grid)
            self._running = board, self._open.enter_context(running)
        with self.network_lock:
            board.states[number] = READY if self._running[1](board.grid.tiles[number]) else EMPTY
        self._tiles_done += 1

    def _start_planning(self) -> None:
        if self._planner.ident is None:
            self._planner.start()

    def _make_plan(self) -> None:
        """It may take a reading of a whole map, so the view does not wait for it."""
        plan = []
        try:
            with suppress(Closed, InputError, OSError):  # `teach` will name the cause
                stills = find_stills(self.features, self._shots, [])
                plan = [View(*tile) for tile in surveyed_tiles(self.features, stills, self.zoom)]
        finally:
            with self._changed:
                self._left, self._plan, self._is_idle = plan, plan, False
                self._changed.notify_all()

    def _give_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._pauses or self._is_closed)
            if self._is_closed:
                raise Closed
