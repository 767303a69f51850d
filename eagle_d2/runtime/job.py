"""Segmenting photos, maps, videos and folders of them into an output folder."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from eagle_d2.classes import class_palette
from eagle_d2.errors import InputError, WriteError
from eagle_d2.media.footage import find_footage
from eagle_d2.storage import digest

from .folder import OutputFolder
from .outputs import Legend
from .predictor import Predictor
from .record import Entry
from .request import Request
from .summary import write_summary
from .worker import Worker

_SECONDS_BETWEEN_SUMMARIES = 10


@dataclass
class Outcome:
    segmented: list[Entry] = field(default_factory=list)
    done_before: int = 0
    problems: list[str] = field(default_factory=list)  # each names its file


class FolderJob:
    """Made before the model is loaded, so that a wrong path is refused at once."""

    def __init__(self, inputs: Sequence[Path], directory: Path, request: Request) -> None:
        self.directory, self.request = directory, request
        self.footage = find_footage(inputs)
        self._regions = request.regions and request.regions.fingerprint()

    def run(self, predictor: Predictor) -> Outcome:
        """Finishes all that can be read. It stops only where something cannot be written."""
        request = self.request
        legend = Legend(predictor.classes, class_palette(predictor.classes, request.colours))
        identity = digest((predictor.fingerprint(), legend.colours))
        recipe = digest((predictor.scale.choice, self._regions, list(request.bands or ())))
        outcome = Outcome(problems=list(self.footage.problems))
        with OutputFolder(self.directory) as folder:
            record, model = folder.record, predictor.weights.name
            plan = folder.claim(self.footage.shots, request, model, identity, recipe)

            def summarise() -> float:
                """Gives the time at which the next is due."""
                started = time.monotonic()
                record.save()
                write_summary(self.directory, record.entries.values(), legend, model)
                return started + max(_SECONDS_BETWEEN_SUMMARIES, 50 * (time.monotonic() - started))

            due = summarise()
            try:
                for entry, to in tqdm(plan, unit="file", disable=len(plan) == 1 or None):
                    worker = Worker(predictor, request, legend, record, folder.private, entry, to)
                    _finish(worker, outcome)
                    due = summarise() if time.monotonic() > due else due
            except BaseException:
                with suppress(WriteError):  # the first error is the one to tell
                    summarise()
                raise
            record.set_fact("unfinished", None)
            summarise()
        return outcome


def _finish(worker: Worker, outcome: Outcome) -> None:
    entry, record = worker.entry, worker.record
    if not worker.missing_kinds():
        outcome.done_before += 1
    else:
        try:
            worker.run()
        except WriteError:
            raise
        except InputError as error:
            path = str(worker.to.shot.path)
            entry.problem = str(error) if path in str(error) else f"{path}: {error}"
        else:
            entry.made, entry.is_outdated = entry.aim, False
            record.drop_parts(entry)
            outcome.segmented.append(entry)
        record.put(entry)
        record.save()
    outcome.problems += filter(None, [entry.problem or entry.damage])
