"""The tasks of one `predict` job, and its record, for any number of workers to share."""

import functools
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Concatenate, NamedTuple

from tqdm import tqdm

from eagle_d2.media import Box

from .folder import Plan
from .layout import Destination
from .pipeline import Piece
from .record import Entry, Record

_SECONDS_BETWEEN_SUMMARIES = 10


class Task(NamedTuple):
    """A whole file, or a `share` of a map's parts, or joining a map whose shares are done."""

    entry: Entry
    to: Destination
    share: Sequence[Box] = ()
    joins: bool = False

    @property
    def is_long(self) -> bool:
        return self.to.shot.is_video or bool(self.share) or self.joins


@dataclass
class Outcome:
    segmented: list[Entry] = field(default_factory=list)
    done_before: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each names its file
    notes: list[str] = field(default_factory=list)  # that the user must see, but no failures
    counts: dict[str, int] = field(default_factory=dict)  # of objects in all its files, by class


class Halted(Exception):
    """Tells a worker that the job has failed elsewhere."""


def _in_turn[**P, T](
    method: Callable[Concatenate[Board, P], T],
) -> Callable[Concatenate[Board, P], T]:
    @functools.wraps(method)
    def call(board: Board, /, *arguments: P.args, **options: P.kwargs) -> T:
        with board.turn:
            if board.failure is not None:
                raise Halted
            return method(board, *arguments, **options)

    return call


class Board:
    """It lives in the process that holds the folder's lock. No call waits for another worker."""

    def __init__(
        self, plan: Plan, record: Record, write_summary: Callable[[], None], terms: str
    ) -> None:
        """`terms` stand for all on which its workers must agree."""
        self.turn = threading.Lock()
        self.failure: BaseException | None = None
        self._terms = terms
        self._record, self._write_summary = record, write_summary
        self._waiting = deque(Task(entry, to) for entry, to in plan)
        self._paths = [entry.path for entry, _ in plan]
        self._open_shares: dict[str, int] = {}  # by path
        self._segmented: dict[str, bool] = {}  # by path, for each finished file
        self.summarise()
        self.progress = tqdm(total=len(plan), unit="file", disable=len(plan) == 1 or None)

    def terms(self) -> str:
        return self._terms

    @_in_turn
    def take(self, long_ones: bool) -> Task | None:
        for index, task in enumerate(self._waiting):
            if long_ones or not task.is_long:
                del self._waiting[index]
                return task
        return None

    @_in_turn
    def is_open(self) -> bool:
        """Whether more tasks may come."""
        return len(self._segmented) < len(self._paths)

    @_in_turn
    def split(self, task: Task, shares: Sequence[Sequence[Box]]) -> None:
        self._open_shares[task.entry.path] = len(shares)
        self._waiting.extendleft(task._replace(share=share) for share in reversed(shares))

    @_in_turn
    def finish_share(self, task: Task) -> None:
        self._record.save()
        self._open_shares[task.entry.path] -= 1
        if not self._open_shares[task.entry.path]:
            self._waiting.appendleft(Task(task.entry, task.to, joins=True))

    @_in_turn
    def finish(self, entry: Entry, was_needed: bool) -> None:
        self._segmented[entry.path] = was_needed
        if was_needed:
            if not entry.problem:
                self._record.drop_parts(entry)
            self._save(entry)
        self.progress.update()
        if time.monotonic() > self._summary_due:
            self.summarise()

    @_in_turn
    def save(self, entry: Entry) -> None:
        self._save(entry)

    @_in_turn
    def part(self, stem: str, box: Box) -> Piece | None:
        return self._record.part(stem, box)

    @_in_turn
    def keep_part(self, stem: str, piece: Piece) -> None:
        self._record.keep_part(stem, piece)

    def halt(self, failure: BaseException) -> None:
        """Every worker stops at its next call. The first failure is the one to tell."""
        with self.turn:
            self.failure = self.failure or failure

    def summarise(self) -> None:
        started = time.monotonic()
        self._record.save()
        self._write_summary()
        pause = max(_SECONDS_BETWEEN_SUMMARIES, 50 * (time.monotonic() - started))
        self._summary_due = started + pause

    def outcome(self) -> Outcome:
        """In the order of the plan, whoever finished first."""
        outcome = Outcome()
        for path in self._paths:
            entry = self._record.entries[path]
            if not self._segmented[path]:
                outcome.done_before.append(entry)
            elif not entry.problem:
                outcome.segmented.append(entry)
            outcome.problems += filter(None, [entry.problem or entry.damage])
        return outcome

    def _save(self, entry: Entry) -> None:
        self._record.put(entry)
        self._record.save()
