"""What an output folder knows: its model, its footage, and the finished parts of unfinished files.

It is one SQLite file, whose `user_version` is the format (1), so a kill cannot leave it half
written. Keys and entries are JSON, which holds any file name.
"""

import json
import sqlite3
import time
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from eagle_d2.errors import InputError, WriteError

from .areas import Row

FORMAT_VERSION = 1
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE entries (path TEXT PRIMARY KEY, entry TEXT);
CREATE TABLE parts (stem TEXT, part TEXT, runs BLOB, PRIMARY KEY (stem, part));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_SECONDS_BETWEEN_SAVES = 1


@dataclass
class Entry:
    """One photo, map or video."""

    path: str  # absolute
    shown: str  # as the user gave it
    stem: str
    stamp: list[int] = field(default_factory=list)  # sizes and times, by which it is known again
    kinds: list[str] = field(default_factory=list)  # of output, that are or will be its own
    # Digests of its stamp and of all options that change its masks:
    made: str = ""  # for its finished results, if it has any
    aim: str = ""  # for the last job, and for its kept parts
    is_outdated: bool = True  # its results, if any, go once new ones are ready
    is_map: bool = False
    scale: str = ""
    damage: str = ""  # of a file that is finished in part
    problem: str = ""  # that kept the last job from finishing it
    pixels: list[Row] = field(default_factory=list)
    square_metres: list[Row] = field(default_factory=list)

    @property
    def done(self) -> bool:
        return bool(self.made)


class Record:
    """Changes last once `save` is called. Threads must take turns with it."""

    def __init__(self, path: Path) -> None:
        self._path, self._saved = path, time.monotonic()
        try:
            self._database = sqlite3.connect(path, check_same_thread=False)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._database.executescript(_SCHEMA)
            elif version != FORMAT_VERSION:
                raise InputError(f"{path} has format {version}. Upgrade eagle_d2.")
            facts, entries = (
                self._database.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall()
                for table in ("facts", "entries")
            )
        except sqlite3.Error as error:
            raise InputError(
                f"{path} cannot be used ({error}). Choose another --output."
            ) from error
        self.facts: dict[str, Any] = {key: json.loads(value) for key, value in facts}
        self.entries = {json.loads(key): Entry(**json.loads(value)) for key, value in entries}

    def set_fact(self, key: str, value: Any) -> None:
        self.facts[key] = value
        self._run("REPLACE INTO facts VALUES (?, ?)", key, json.dumps(value))

    def put(self, entry: Entry) -> None:
        self.entries[entry.path] = entry
        self._run(
            "INSERT INTO entries VALUES (?, ?) "
            "ON CONFLICT (path) DO UPDATE SET entry = excluded.entry",
            json.dumps(entry.path),
            json.dumps(vars(entry)),
        )

    def remove(self, entry: Entry) -> None:
        del self.entries[entry.path]
        self.drop_parts(entry)
        self._run("DELETE FROM entries WHERE path = ?", json.dumps(entry.path))

    def part(self, stem: str, part: object) -> np.ndarray | None:
        """The flat ids that were kept under that key."""
        query = "SELECT runs FROM parts WHERE stem = ? AND part = ?"
        if not (found := self._run(query, json.dumps(stem), json.dumps(part))):
            return None
        runs = np.frombuffer(zlib.decompress(found[0][0]), "<u4")
        return runs.astype(np.uint8).repeat(runs >> 8)

    def keep_part(self, stem: str, part: object, ids: np.ndarray) -> None:
        """As runs, each a length of 24 bits above an id of 8. No run passes the end of a row."""
        changes = np.ones(ids.shape, bool)
        np.not_equal(ids[:, 1:], ids[:, :-1], out=changes[:, 1:])
        starts = np.flatnonzero(changes)
        runs = (np.diff(starts, append=ids.size) << 8 | ids.ravel()[starts]).astype("<u4")
        keys = json.dumps(stem), json.dumps(part)
        self._run("REPLACE INTO parts VALUES (?, ?, ?)", *keys, zlib.compress(runs.tobytes(), 1))
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self.save()

    def drop_parts(self, entry: Entry) -> None:
        self._run("DELETE FROM parts WHERE stem = ?", json.dumps(entry.stem))

    def save(self) -> None:
        if self._database.in_transaction:
            self._run("COMMIT")
        self._saved = time.monotonic()

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise WriteError(self._path, error) from error
