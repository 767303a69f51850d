"""One labelling job: its footage, its labels, and the model that follows them."""

import logging
import shlex
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from filelock import FileLock, Timeout

from eagle_d2.classes import IGNORE, class_palette
from eagle_d2.errors import InputError
from eagle_d2.media import Box
from eagle_d2.media.box import Size
from eagle_d2.media.footage import find_footage
from eagle_d2.media.labels import Labels, read_labels

from ..teaching import Features, teach, write_model
from ..teaching.estimate import Estimate
from .advice import Advice, Adviser
from .display import Display
from .lookout import Closed, Lookout
from .masks import draw_ids
from .pupil import Lesson, Pupil
from .store import CLASSES_NAME, LABELS_NAME, Store

logger = logging.getLogger(__name__)

MODEL_NAME = "model.safetensors"


class Outcome(NamedTuple):
    """Of finishing."""

    stage: str = ""  # then "working", and "done" or "failed"
    text: str = ""  # the report, or the cause
    command: str = ""


class Desk:
    """Use it with `with`. Without a `zoom`, the page shows 1, and `finish` finds its own."""

    def __init__(
        self, inputs: Sequence[Path], directory: Path, features: Features, zoom: float | None = None
    ) -> None:
        self.inputs, self.directory, self.features, self.zoom = inputs, directory, features, zoom
        self.footage = find_footage(inputs)
        # A photo that is named twice, as by itself and by its folder, is one picture.
        stills = {at.path.resolve(): at for at in self.footage.shots if not at.is_video}
        self.pictures = list(stills.values())
        if not self.pictures:
            raise InputError("Frames of videos cannot be labelled. Save some of them as photos.")
        self.display = Display(features.bands)
        self.lookout = Lookout(features, self.footage.shots, zoom or 1, self._after_tile)
        self.pupil = Pupil(self.lookout, self.pictures)
        self.outcome = Outcome()
        self._adviser, self._wanted_version = Adviser(), 0
        self._finisher: threading.Thread | None = None

    def __enter__(self) -> Self:
        if not (self.directory / CLASSES_NAME).exists():
            for name in (MODEL_NAME, "model.md"):
                if (path := self.directory / name).exists():
                    raise InputError(f"{path} is not this page's own. Choose another --output.")
        self.directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                lock = FileLock(self.directory / ".lock", blocking=False, thread_local=False)
                held.enter_context(lock)
            except Timeout:
                raise InputError(
                    f"Another `eagle-d2 label` is using {self.directory}. Open the link that it "
                    "printed, or stop it first."
                ) from None
            self.store = Store(self.directory, self.pictures, self.features.weights.classes)
            self.marks_changed()
            self.lookout.start()
            self._held = held.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self._held:
            self.lookout.close()
            if self._finisher is not None:
                self._finisher.join()

    def marks_changed(self) -> None:
        """To be called after the store has changed."""
        with self.store.lock:
            self.lookout.set_marks({at: own for at, own in self._geometries().items() if own})

    def ids(self, picture: int, size: Size, box: Box) -> tuple[np.ndarray, list[str]]:
        """The masks in that box of the picture once it has `size`, and the classes they number."""
        with self.lookout.paused():
            board, lesson = self.lookout.boards.get(self.pictures[picture].path), self._lesson()
            if board is None or lesson is None:
                return np.full(box.size, IGNORE, np.uint8), []
            return draw_ids(board, lesson.head, size, box), lesson.names

    def estimate(self) -> Estimate | None:
        lesson = self._lesson()
        return lesson.estimate if lesson else None

    def advice(self) -> Advice | None:
        with self.lookout.paused():
            lesson = self._lesson()
            return self._adviser.advise(lesson, self._geometries()) if lesson else None

    def finish(self) -> None:
        """Starts to teach from the label files, just as `eagle-d2 teach` does. See `outcome`."""
        with self.store.lock:
            self._wanted_version = self.store.version
            if self.outcome.stage != "working":
                self.outcome = Outcome("working")
                self._finisher = threading.Thread(target=self._finish, daemon=True)
                self._finisher.start()

    def _finish(self) -> None:
        """Once more, if it was asked for again with newer labels."""
        while True:
            try:
                self.lookout.wait()
                with self.store.lock:
                    version = self.store.version
                    labels = read_labels(self.directory / LABELS_NAME, self.footage)
                outcome = self._teach(labels)
            except Exception as error:  # the page must say why it does not end
                if not isinstance(error, InputError | OSError | Closed):
                    logger.exception("Teaching failed.")
                self.outcome = Outcome("failed", str(error))
                return
            with self.store.lock:
                if version >= self._wanted_version:
                    self.outcome = outcome
                    return

    def _teach(self, labels: Labels) -> Outcome:
        with self.lookout.network_lock:
            taught = teach(self.features, labels, self.zoom)
        report = taught.report(labels)
        write_model(self.directory / MODEL_NAME, taught.model, "\n".join(report))
        report += [f"Left out: {line}" for line in (*labels.problems, *taught.problems)]
        return Outcome("done", "\n".join(report), self._command(taught.model.classes))

    def _command(self, names: Sequence[str]) -> str:
        """With the page's colours, where `predict` would choose others."""
        paths = [*self.inputs, self.directory / MODEL_NAME, self.directory / "masks"]
        *inputs, model, output = (str(path.absolute()) for path in paths)
        words = ["eagle-d2", "predict", *inputs, "--model", model, "--output", output]
        if self.features.bands:
            words += ["--bands", *map(str, self.features.bands)]
        colours = self.store.work.colours
        # A name that starts with a hyphen would be read as an option.
        given = {at: colours[at] for at in names if at in colours and not at.startswith("-")}
        wanted, passed = class_palette(names, given), dict[str, str]()
        for _ in given:  # one class's colour may push another's aside
            differs = (class_palette(names, passed) != wanted).any(1)
            passed |= {at: own for at, own in given.items() if differs[names.index(at)]}
        words += [word for pair in passed.items() for word in ("--colour", *pair)]
        return shlex.join(words)

    def _lesson(self) -> Lesson | None:
        return self.pupil.lesson(self.store.work)

    def _geometries(self) -> dict[Path, list[Any]]:
        work = self.store.work
        return {
            shot.path: [mark.geometry for mark in work.shown(number)]
            for number, shot in enumerate(self.pictures)
        }

    def _after_tile(self, is_last: bool) -> None:
        self.pupil.refresh_survey(is_last)
