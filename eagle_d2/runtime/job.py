"""Segmenting photos, maps, videos and folders of them into an output folder."""

import os
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from eagle_d2.classes import class_palette
from eagle_d2.errors import InputError, WriteError
from eagle_d2.media.footage import find_footage
from eagle_d2.networks.devices import CPU
from eagle_d2.storage import digest, write_text

from .board import Board, Halted, Outcome
from .coco_file import CocoFile
from .folder import OutputFolder
from .notes import closing_notes
from .object_tables import ObjectTables
from .objects.choice import counted_classes
from .outputs import Legend
from .predictor import Predictor
from .request import Request
from .summary import write_summary
from .team import Team
from .worker import Worker

_ALONE = Team()
_FURTHER_LANES = 3  # threads beside a GPU, which decode and write photos while it runs another
_SECONDS_BETWEEN_ASKING = 0.1


class FolderJob:
    """Made before the model is loaded, so that a wrong path is refused at once."""

    def __init__(
        self, inputs: Sequence[Path], directory: Path, request: Request, team: Team = _ALONE
    ) -> None:
        self.directory, self.request, self.team = directory, request, team
        self.footage = find_footage(inputs)
        self._inputs = [os.path.abspath(path) for path in inputs]
        self._regions = request.regions and request.regions.fingerprint()
        self._folder = OutputFolder(directory)
        self._token = self._folder.private / "team"  # shows that all processes see one folder

    def run(self, predictor: Predictor) -> Outcome:
        """Finishes all that can be read. It stops only where something cannot be written.

        Of a team, the first process runs the job, and the others `assist`.
        """
        legend, model = self._legend(predictor), predictor.weights.name
        digests = self._digests(predictor)
        objects = ObjectTables(self.directory)
        if legend.counted:
            objects.check(self.request.overwrite)
        with self._folder as folder:
            record = folder.record
            plan = folder.claim(self.footage.shots, self.request, model, *digests)
            if self.team.size > 1:
                write_text(self._token, uuid.uuid4().hex)
            coco = CocoFile(self.directory, legend.classes)

            def summary() -> None:
                objects.update(folder.files())
                entries = record.entries.values()
                write_summary(self.directory, entries, legend, model, objects.tallies)
                coco.update(folder.files())

            board = Board(plan, record, summary, self._terms(digests))
            with board.progress, self.team.serving(board):
                self._work(board, predictor)
            if board.failure is not None:
                with suppress(WriteError):  # the first error is the one to tell
                    board.summarise()
                raise board.failure
            record.set_fact("unfinished", None)
            board.summarise()
        outcome = board.outcome()
        outcome.problems[:0] = self.footage.problems
        outcome.counts = objects.totals(entry for entry, _ in plan)
        outcome.notes = closing_notes(outcome, plan, self.request, coco)
        return outcome

    def assist(self, predictor: Predictor) -> None:
        digests = self._digests(predictor)
        with self.team.calling() as board:
            if board.terms() != self._terms(digests):
                board.halt(
                    InputError(
                        "All processes need the same model, options and paths, and one output "
                        "folder that they share."
                    )
                )
            self._work(board, predictor)

    def _legend(self, predictor: Predictor) -> Legend:
        classes, request = predictor.classes, self.request
        counted = counted_classes(classes, request.objects) if request.lists_objects else {}
        return Legend(classes, class_palette(classes, request.colours), counted)

    def _digests(self, predictor: Predictor) -> tuple[str, str]:
        """Of the model with its legend, and of all else that changes a mask."""
        return (
            digest((predictor.fingerprint(), self._legend(predictor).colours)),
            digest((predictor.scale.choice, self._regions, list(self.request.bands or ()))),
        )

    def _terms(self, digests: tuple[str, str]) -> str:
        token = self._token.is_file() and self._token.read_text()
        return digest((digests, self.request, self._inputs, token))

    def _work(self, board: Board, predictor: Predictor) -> None:
        """Until the board has no more tasks, or is halted. Any error halts it."""
        legend, on_gpu = self._legend(predictor), predictor.network.device != CPU

        def lane(is_first: bool) -> None:
            """Long tasks overlap their own reading and writing, so a process needs only one."""
            try:
                while (task := board.take(is_first)) or (is_first and board.is_open()):
                    if task is None:
                        time.sleep(_SECONDS_BETWEEN_ASKING)
                        continue
                    Worker(
                        predictor,
                        self.request,
                        legend,
                        board,
                        self._folder,
                        task,
                        processes=self.team.size,
                        overlaps=on_gpu,
                        shows_progress=is_first and self.team.rank == 0,
                    ).run()
            except Halted:
                pass
            except BaseException as error:
                board.halt(error)

        with ThreadPoolExecutor(_FURTHER_LANES) as threads:
            further = [threads.submit(lane, False) for _ in range(_FURTHER_LANES * on_gpu)]
            lane(True)
        for other in further:
            other.result()
