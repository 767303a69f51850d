"""Noticing that the data of a run has changed since it started."""

import json
from contextlib import suppress

from eagle_d2.data import get_dataset, register_custom_datasets
from eagle_d2.data.check import content_digest
from eagle_d2.errors import InputError
from eagle_d2.storage import write_json

from .plan import Run

_FILE_NAME = "data.json"


class Inputs:
    """Many runs share their data sets, so each is listed once."""

    def __init__(self) -> None:
        self._digests: dict[tuple[str, str, bool], str | None] = {}

    def record(self, run: Run) -> None:
        write_json(run.directory / _FILE_NAME, self._describe(run))

    def changed(self, run: Run) -> set[str]:
        """Which of TRAIN, TARGET and TEST. Data that is not on this machine counts as unchanged."""
        try:
            stored = dict(json.loads((run.directory / _FILE_NAME).read_bytes()))
        except OSError, ValueError, TypeError:  # it has not started, or did before such records
            return set()
        now = self._describe(run).items()
        return {key.partition(" ")[0] for key, own in now if stored.get(key, own) != own}

    def _describe(self, run: Run) -> dict[str, str]:
        """Digests by role and data set."""
        cfg, described = run.cfg, {}
        register_custom_datasets(cfg)  # another row may have given a name to other folders
        for role in ("TRAIN", "TARGET", "TEST") if cfg.ADAPTATION.METHODS else ("TRAIN", "TEST"):
            for name in cfg.DATASETS[role]:
                labelled = role != "TARGET"
                key = (name, repr(cfg.DATASETS.CUSTOM), labelled)
                if key not in self._digests:
                    self._digests[key] = None
                    with suppress(InputError, OSError):  # training will name the cause
                        frames = get_dataset(name).list_files(labelled).frames
                        self._digests[key] = content_digest(frames)
                if own := self._digests[key]:
                    described[f"{role} {name}"] = own
        return described
