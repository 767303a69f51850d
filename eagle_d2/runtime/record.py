"""What an output folder knows: its model, its footage, and the finished parts of unfinished files.

It is one SQLite file, whose `user_version` is the format (3), so a kill cannot leave it half
written. Keys and entries are JSON, which holds any file name. An unfinished video's work lies in a
folder beside it.
"""

import json
import shutil
import sqlite3
import time
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from eagle_d2.errors import InputError, WriteError
from eagle_d2.media import Box
from eagle_d2.storage import digest

from .areas import Row
from .pipeline import Piece
from .trust import LEVELS

FORMAT_VERSION = 3
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE entries (path TEXT PRIMARY KEY, entry TEXT);
CREATE TABLE parts (
    stem TEXT, part TEXT, runs BLOB, confidence BLOB, counts BLOB, PRIMARY KEY (stem, part)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# By the format that each starts from.
_MIGRATIONS = {
    1: "ALTER TABLE parts ADD COLUMN confidence BLOB; ALTER TABLE parts ADD COLUMN counts BLOB;",
    # A part's key began with a frame's number. Masks of single frames are of no use to steady ones.
    2: """
    DELETE FROM parts WHERE part NOT LIKE '[0, %';
    UPDATE parts SET part = '[' || substr(part, 5);
    """,
}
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
    # Of each of a video's rows, since format 3. Its overlay starts at the first of them.
    seconds: list[float] = field(default_factory=list)
    trust: float | None = None  # its score; format 1 has none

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
            elif version in _MIGRATIONS:
                steps = "".join(_MIGRATIONS[old] for old in range(version, FORMAT_VERSION))
                self._database.executescript(
                    f"BEGIN; {steps} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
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

    def part(self, stem: str, box: Box) -> Piece | None:
        """As it was kept."""
        query = "SELECT runs, confidence, counts FROM parts WHERE stem = ? AND part = ?"
        if not (found := self._run(query, *_part_keys(stem, box))):
            return None
        ids, confidence, counts = found[0]
        runs = _unpacked(ids, "<u4", (-1,))
        return Piece(
            box,
            runs.astype(np.uint8).repeat(runs >> 8).reshape(box.size),
            confidence and _unpacked(confidence, "u1", box.size),
            counts and _unpacked(counts, "<u4", (-1, LEVELS)),
        )

    def keep_part(self, stem: str, piece: Piece) -> None:
        """Its ids as runs, each a length of 24 bits above an id of 8, and within one row."""
        ids = piece.ids
        changes = np.ones(ids.shape, bool)
        np.not_equal(ids[:, 1:], ids[:, :-1], out=changes[:, 1:])
        starts = np.flatnonzero(changes)
        runs = np.diff(starts, append=ids.size) << 8 | ids.ravel()[starts]
        self._run(
            "REPLACE INTO parts VALUES (?, ?, ?, ?, ?)",
            *_part_keys(stem, piece.box),
            _packed(runs, "<u4"),
            _packed(piece.confidence, "u1"),
            _packed(piece.counts, "<u4"),
        )
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self.save()

    def drop_parts(self, entry: Entry) -> None:
        self._run("DELETE FROM parts WHERE stem = ?", json.dumps(entry.stem))
        shutil.rmtree(progress_folder(self._path.parent, entry.stem), ignore_errors=True)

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


def progress_folder(beside: Path, stem: str) -> Path:
    """Of a video, in the folder that holds the record. It goes when a file's parts do."""
    return beside / f"video-{digest(stem)}"


def _part_keys(stem: str, box: Box) -> tuple[str, str]:
    return json.dumps(stem), json.dumps(box)


def _packed(values: np.ndarray | None, dtype: str) -> bytes | None:
    return None if values is None else zlib.compress(values.astype(dtype).tobytes(), 1)


def _unpacked(packed: bytes, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(zlib.decompress(packed), dtype).reshape(shape)
