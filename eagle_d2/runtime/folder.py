"""An output folder. It holds the results of one model and one legend, and one job at a time."""

import csv
import os
import shutil
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.media.companions import stamp
from eagle_d2.media.footage import AREAS_FILE, CLASSES_FILE, Shot
from eagle_d2.storage import digest, refuse_to_replace, remove_partial_files, spreadsheet_text

from .layout import VIDEO, Destination, check_outputs, choose_stems
from .record import Entry, Record
from .request import Request
from .summary import SUMMARY_FILES

Plan = list[tuple[Entry, Destination]]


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
            for path in self.private.glob("*.tif"):  # of a killed job
                path.unlink()
            self.record = Record(self.private / "record.sqlite")
            held.callback(self.record.close)
            self._held = held.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()
        if not self.record.facts:  # refused before anything was written
            shutil.rmtree(self.private, ignore_errors=True)

    def scratch_map(self, content: str) -> Path:
        """A place of its own for a map's unfinished ids or confidence."""
        return self.private / f"{uuid.uuid4().hex}-{content}.tif"

    def files(self) -> Plan:
        """All that it has a record of."""
        return [
            (e, Destination(self.directory, Shot(Path(e.path), Path(e.stem)), Path(e.stem)))
            for e in self.record.entries.values()
        ]

    def claim(
        self, shots: Sequence[Shot], request: Request, model: str, identity: str, recipe: str
    ) -> Plan:
        """Gives each file its place. Every refusal comes before anything is changed.

        `identity` stands for the model and legend, and `recipe` for all else that changes a mask.
        """
        record = self.record
        stamps = {shot.path: stamp(shot.path) for shot in shots}
        plan = self._place(shots, stamps)
        given = {entry.path for entry, _ in plan}
        others = [(entry, to) for entry, to in self.files() if entry.path not in given]
        aims = [
            digest((identity, recipe, stamps[to.shot.path], *request.video_recipe(to.shot)))
            for _, to in plan
        ]
        is_takeover = record.facts.get("identity") != identity
        if is_takeover:
            self._check_takeover(plan, others, request)
        elif not request.overwrite:
            self._check_unchanged(plan, aims)
        self._check_outputs(plan, others, request)

        if is_takeover:
            self._clear(plan, request)
        for entry, to in others:
            if not (entry.done or to.all_existing(entry.kinds)) and (
                is_takeover or not to.shot.path.exists()
            ):
                record.remove(entry)
        job = digest((aims, request.save, request.overwrite))
        # An --overwrite that was interrupted goes on, as it has replaced some results already.
        afresh = request.overwrite and record.facts.get("unfinished") != job
        for (entry, to), aim in zip(plan, aims, strict=True):
            if entry.path != (path := os.path.abspath(to.shot.path)):  # it has been moved
                record.remove(entry)
                entry.path, entry.shown = path, str(to.shot.path)
            if afresh or entry.aim != aim:
                record.drop_parts(entry)
            entry.is_outdated = (
                afresh or entry.made != aim or (entry.is_outdated and request.overwrite)
            )
            entry.aim, entry.stamp, entry.problem = aim, stamps[to.shot.path], ""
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

    def _place(self, shots: Sequence[Shot], stamps: dict[Path, list[int]]) -> Plan:
        """A file keeps the stem that it has here, also after it has been moved."""
        entries = self.record.entries
        by_path = {os.path.abspath(shot.path): shot for shot in shots}
        moved = {
            (os.path.basename(path), *entry.stamp): entry
            for path, entry in entries.items()
            if path not in by_path and not os.path.exists(path)
        }
        found = {
            path: entries.get(path) or moved.pop((shot.path.name, *stamps[shot.path]), None)
            for path, shot in by_path.items()
        }
        new = [path for path, entry in found.items() if entry is None]
        taken = [Path(entry.stem) for entry in entries.values()]
        stems = dict(zip(new, choose_stems([by_path[path] for path in new], taken), strict=True))
        names, plan = {entry.shown for entry in entries.values()}, []
        for path, shot in by_path.items():
            shown = path if str(shot.path) in names else str(shot.path)  # as from another folder
            entry = found[path] or Entry(path, shown, stems[path].as_posix())
            plan.append((entry, Destination(self.directory, shot, Path(entry.stem))))
        return plan

    @property
    def _is_unrecorded(self) -> bool:
        """It holds results, but no record of them, as when hidden files were not copied."""
        return not self.record.facts and (self.directory / CLASSES_FILE).exists()

    def _check_unchanged(self, plan: Plan, aims: Sequence[str]) -> None:
        """A damaged video that has been replaced is simply done again."""
        pairs = zip(plan, aims, strict=True)
        if kept := [e.shown for (e, _), aim in pairs if e.done and not e.damage and e.made != aim]:
            raise InputError(
                f"These have results in {self.directory}, but have changed since, or had another "
                "--scale, --area or --bands, or for a video another --start, --end, --every or "
                "--single-frames. Pass --overwrite, or another --output." + bullet_list(kept)
            )

    def _check_takeover(self, plan: Plan, others: Plan, request: Request) -> None:
        """Another model may have the folder only if no earlier result would be left in it."""
        left = [entry.shown for entry, to in others if entry.done or to.all_existing(entry.kinds)]
        if not self.record.facts:
            refuse_to_replace([self.directory / name for name in SUMMARY_FILES], request.overwrite)
            left = self._unrecorded_files({spreadsheet_text(entry.shown) for entry, _ in plan})
        made_by = f" ({self.record.facts['model']})" if self.record.facts else ""
        start = f"{self.directory} holds results of another model, settings or legend{made_by}."
        if left:
            raise InputError(
                f"{start} Choose another --output or, to replace them all, pass --overwrite and "
                f"name these too:{bullet_list(left)}"
            )
        if not request.overwrite and any(entry.done for entry, _ in plan):
            raise InputError(f"{start} Choose another --output, or pass --overwrite.")

    def _unrecorded_files(self, given: set[str]) -> list[str]:
        """Those in the table of a folder that has results, but no record of their model."""
        with suppress(OSError, csv.Error):
            with (self.directory / AREAS_FILE).open(encoding="utf-8", errors="replace") as file:
                listed = [row.get("file") for row in csv.DictReader(file)]
            return [name for name in dict.fromkeys(listed) if name and name not in given]
        return []

    def _check_outputs(self, plan: Plan, others: Plan, request: Request) -> None:
        new = [
            [kind for kind in request.possible_kinds(to.shot) if kind not in e.kinds]
            for e, to in plan
        ]
        outputs = [
            (to, [*entry.kinds, *kinds]) for (entry, to), kinds in zip(plan, new, strict=True)
        ]
        check_outputs(self.directory, outputs, [(to, entry.kinds) for entry, to in others])
        # An overlay lies beside the folder's other files, and could take the place of a camera's.
        for (_, to), kinds in zip(plan, new, strict=True):
            if VIDEO in kinds and to.path(VIDEO).exists() and not self._is_unrecorded:
                raise InputError(
                    f"The overlay of {to.shot.path} would replace {to.path(VIDEO)}, which is no "
                    "result of this folder. Choose another --output."
                )
        foreign = (
            path
            for (entry, to), kinds in zip(plan, new, strict=True)
            for path in to.all_existing(kinds)
            if path not in map(to.path, entry.kinds)  # a GeoPackage of its own may gain a layer
        )
        refuse_to_replace(foreign, request.overwrite)

    def _clear(self, plan: Plan, request: Request) -> None:
        """At once, so that no earlier mask stands under the new legend, even for a while."""
        unrecorded = self._is_unrecorded
        for entry, to in plan:
            kinds = (
                Request(video_frames=True).possible_kinds(to.shot) if unrecorded else entry.kinds
            )
            for path in to.all_existing(kinds):
                path.unlink()
            entry.kinds, entry.made = [], ""
