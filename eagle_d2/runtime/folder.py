"""An output folder. It holds the results of one model and one legend, and one job at a time."""

import csv
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.media.footage import AREAS_FILE, CLASSES_FILE, Shot
from eagle_d2.storage import digest, refuse_to_replace, remove_partial_files, spreadsheet_text

from .layout import Destination, check_distinct, check_inputs_kept, choose_stems
from .record import Entry, Record
from .request import Request
from .summary import SUMMARY_FILES


class OutputFolder:
    """Use it in a `with`, which holds its lock."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.private = directory, directory / ".predict"

    def __enter__(self) -> Self:
        self.private.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                held.enter_context(FileLock(self.private / "lock", blocking=False))
            except Timeout:
                raise InputError(
                    f"Another `predict` is writing to {self.directory}. Wait for it, or choose "
                    "another --output."
                ) from None
            self.record = Record(self.private / "record.sqlite")
            held.callback(self.record.close)
            self._held = held.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()
        if not self.record.facts:  # refused before anything was written
            shutil.rmtree(self.private, ignore_errors=True)

    def claim(
        self, shots: Sequence[Shot], request: Request, model: str, identity: str, recipe: str
    ) -> list[tuple[Entry, Destination]]:
        """Gives each file its place. Every refusal comes before anything is changed.

        `identity` stands for the model and legend, and `recipe` for all else that changes a mask.
        """
        record, recipe = self.record, digest((identity, recipe))
        plan = self._place(shots)
        job = digest((recipe, [entry.path for entry, _ in plan], request.save))
        # An --overwrite that was interrupted has already cleared what it was to replace.
        afresh = request.overwrite and record.facts.get("unfinished") != job
        if record.facts.get("identity") != identity:
            self._check_takeover(plan, request)
        stale = [
            (entry, to)
            for entry, to in plan
            if afresh or (entry.recipe, entry.stamp) != (recipe, _stamp(to.shot.path))
        ]
        earlier = [path for entry, to in stale for path in self._earlier_files(entry, to, request)]
        self._check_outputs(plan, request, earlier)
        kept = [entry.shown for entry, _ in stale if entry.done and not entry.problem]
        if kept and not request.overwrite:
            raise InputError(
                f"These have results in {self.directory}, but have changed since, or had another "
                "--scale, --area or --bands. Pass --overwrite, or another --output."
                + bullet_list(kept)
            )

        for file in earlier:  # so that none is left beside the new ones
            file.unlink()
        for entry, to in stale:
            record.drop_parts(entry)
            entry.kinds, entry.done, entry.problem = [], False, ""
            entry.recipe, entry.stamp = recipe, _stamp(to.shot.path)
        for entry, to in plan:
            if entry.path != (path := os.path.abspath(to.shot.path)):  # it has been moved
                record.remove(entry)
                entry.path, entry.shown = path, str(to.shot.path)
            entry.kinds = list(dict.fromkeys([*entry.kinds, *request.possible_kinds(to.shot)]))
            record.put(entry)
        if record.facts.get("unfinished"):
            folders = {to.path(kind).parent for entry, to in plan for kind in entry.kinds}
            for folder in {self.directory, *folders}:
                remove_partial_files(folder)
        for key, value in (("identity", identity), ("model", model), ("unfinished", job)):
            record.set_fact(key, value)
        record.save()
        return plan

    def _place(self, shots: Sequence[Shot]) -> list[tuple[Entry, Destination]]:
        """A file keeps the stem that it has here, also after it has been moved."""
        entries = self.record.entries
        by_path = {os.path.abspath(shot.path): shot for shot in shots}
        moved = {
            (os.path.basename(path), *entry.stamp): entry
            for path, entry in entries.items()
            if path not in by_path and not os.path.exists(path)
        }
        found = {
            path: entries.get(path) or moved.pop((shot.path.name, *_stamp(shot.path)), None)
            for path, shot in by_path.items()
        }
        new = [path for path, entry in found.items() if entry is None]
        taken = [Path(entry.stem) for entry in entries.values()]
        stems = dict(zip(new, choose_stems([by_path[path] for path in new], taken), strict=True))
        plan = []
        for path, shot in by_path.items():
            entry = found[path] or Entry(path, str(shot.path), stems[path].as_posix(), [])
            plan.append((entry, Destination(self.directory, shot, Path(entry.stem))))
        return plan

    def _check_takeover(self, plan: Sequence[tuple[Entry, Destination]], request: Request) -> None:
        """Another model may have the folder only if no earlier result would be left in it."""
        given = {entry.path for entry, _ in plan}
        finished = [entry for entry in self.record.entries.values() if entry.done]
        others = [entry.shown for entry in finished if entry.path not in given]
        if not self.record.facts:
            refuse_to_replace([self.directory / name for name in SUMMARY_FILES], request.overwrite)
            others = self._unrecorded_files({spreadsheet_text(entry.shown) for entry, _ in plan})
        made_by = f" ({self.record.facts['model']})" if self.record.facts else ""
        start = f"{self.directory} holds results of another model, settings or legend{made_by}."
        if others:
            raise InputError(
                f"{start} Choose another --output or, to replace them all, pass --overwrite and "
                f"name these too:{bullet_list(others)}"
            )
        if finished and not request.overwrite:
            raise InputError(f"{start} Choose another --output, or pass --overwrite.")

    def _unrecorded_files(self, given: set[str]) -> list[str]:
        """Those in the table of a folder that has results, but no record of their model."""
        with suppress(OSError, csv.Error):
            with (self.directory / AREAS_FILE).open(encoding="utf-8", errors="replace") as file:
                listed = [row.get("file") for row in csv.DictReader(file)]
            return [name for name in dict.fromkeys(listed) if name and name not in given]
        return []

    def _check_outputs(
        self, plan: Sequence[tuple[Entry, Destination]], request: Request, earlier: Sequence[Path]
    ) -> None:
        wanted = [
            (entry, to, kind) for entry, to in plan for kind in request.possible_kinds(to.shot)
        ]
        outputs = [(to.path(kind), to.shot) for _, to, kind in wanted]
        check_distinct(outputs)
        check_inputs_kept(
            [*earlier, *(path for path, _ in outputs)], [to.shot.path for _, to in plan]
        )
        foreign = [
            path
            for entry, to, kind in wanted
            if kind not in entry.kinds
            for path in to.existing(kind)
        ]
        refuse_to_replace(foreign, request.overwrite)

    def _earlier_files(self, entry: Entry, to: Destination, request: Request) -> list[Path]:
        kinds = entry.kinds
        if not self.record.facts and (self.directory / CLASSES_FILE).exists():
            kinds = Request(video_frames=True).possible_kinds(to.shot)
        return [
            path
            for kind in {*kinds, *request.possible_kinds(to.shot)}
            for path in to.existing(kind)
        ]


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError:  # it is named when it is read
        return []
    return [status.st_size, status.st_mtime_ns]
