"""An output folder's tables of objects and of counts, joined from its finished files' lists."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from eagle_d2.storage import files_digest, refuse_to_replace, write_table

from .layout import OBJECTS, Destination
from .objects.listing import COLUMNS, listed_classes, read_rows
from .record import Entry

OBJECTS_FILE, COUNTS_FILE = "objects.csv", "counts.csv"
_HEADERS = {OBJECTS_FILE: ("file", *COLUMNS), COUNTS_FILE: ("file", "class", "count")}
_FRAME, _CLASS, _TRACK = map(COLUMNS.index, ("frame", "class", "track"))


class Tally(NamedTuple):
    """Of one file, by the name of each class that was looked for."""

    totals: dict[str, int]  # a track counts once
    in_view: dict[str, Counter[int]]  # by frame number


class ObjectTables:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.tallies: dict[str, Tally] = {}  # by the entry's path
        self._joined = ""  # a digest of the lists when they were last joined

    def check(self, overwrite: bool) -> None:
        """Refuses to replace a table of the user's that has the same name."""
        foreign = [self._directory / name for name in _HEADERS if not self._is_own(name)]
        refuse_to_replace(foreign, overwrite)

    def update(self, files: Iterable[tuple[Entry, Destination]]) -> None:
        lists = [
            (entry, path)
            for entry, to in files
            if entry.done and OBJECTS in entry.kinds and (path := to.path(OBJECTS)).exists()
        ]
        if (joined := files_digest(str(path) for _, path in lists)) == self._joined:
            return
        self.tallies = {}
        if lists:
            self._write(OBJECTS_FILE, (row for one in lists for row in self._tallied(*one)))
            totals = ((e.shown, self.tallies[e.path].totals) for e, _ in lists)
            self._write(COUNTS_FILE, ([name, *one] for name, own in totals for one in own.items()))
        else:
            for name in filter(self._is_own, _HEADERS):
                (self._directory / name).unlink()
        self._joined = joined

    def totals(self, entries: Iterable[Entry]) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for entry in entries:
            totals.update(self.tallies[entry.path].totals if entry.path in self.tallies else {})
        return totals

    def _tallied(self, entry: Entry, path: Path) -> Iterator[list[Any]]:
        """Its rows, which are counted as they pass."""
        names, tracks = listed_classes(path), set()
        tally = Tally(dict.fromkeys(names, 0), {name: Counter() for name in names})
        self.tallies[entry.path] = tally
        for row in read_rows(path) if names else ():
            tally.in_view[row[_CLASS]][row[_FRAME]] += 1
            tally.totals[row[_CLASS]] += row[_TRACK] is None or row[_TRACK] not in tracks
            tracks.add(row[_TRACK])
            yield [entry.shown, *row]

    def _write(self, name: str, rows: Iterable[list[Any]]) -> None:
        write_table(self._directory / name, _HEADERS[name], rows)

    def _is_own(self, name: str) -> bool:
        try:
            with (self._directory / name).open(encoding="utf-8", errors="replace") as file:
                return file.readline().strip() == ",".join(_HEADERS[name])
        except OSError:
            return False
