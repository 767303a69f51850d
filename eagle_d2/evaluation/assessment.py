"""Scoring a model or saved masks against a user's labels, with no config."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import eagle_d2
from eagle_d2.classes import OTHER
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.media.labels import Kind, Labels, with_background
from eagle_d2.media.regions import RegionFile
from eagle_d2.storage import write_json

from .common_classes import CommonClasses
from .contenders import Contender
from .report import Section, write_report
from .tally import Tally


@dataclass
class Assessment:
    tally: Tally
    common: CommonClasses
    facts: dict[str, str]
    notes: list[str]  # on how to read the scores
    problems: Sequence[str]  # labels that were left out
    failures: list[str]  # pictures that could not be scored

    def write(self, directory: Path, facts: Mapping[str, str]) -> None:
        """`results.json` and `report.html`. `facts` say more of what was scored."""
        tally, facts = self.tally, {**facts, **self.facts, "eagle_d2": eagle_d2.__version__}
        means = [(picture.name, picture.scores.mean_iou()) for picture in tally.pictures]
        section = Section(
            tally.scores,
            {
                "Worst frames": [example for _, example in tally.worst_frames],
                "Worst parts of maps": [example for _, example in tally.worst_parts],
            },
            {"How it was scored": self.notes, "Left out": [*self.failures, *self.problems]},
            sorted((pair for pair in means if not math.isnan(pair[1])), key=lambda pair: pair[1]),
            self._square_metres(),
        )
        write_report(directory, {f"{len(tally.pictures)} picture(s)": section}, facts)
        write_json(directory / "results.json", self._results() | {"run": facts})

    def _results(self) -> dict[str, Any]:
        common, scores = self.common, self.tally.scores.to_json()
        for name, (labelled, predicted) in self._square_metres().items():
            scores["per_class"][name] |= {
                "labelled_square_metres": labelled,
                "predicted_square_metres": predicted,
            }
        scores["categories"] = common.categories(common.of_labels)
        scores["predicted_categories"] = common.categories(common.of_predictions)
        scores["lacking_classes"] = common.lacking
        return {
            "sem_seg": scores,
            "pictures": [
                {"file": at.name, "pixels": int(at.scores.confusion.sum())} | at.scores.scalars()
                for at in self.tally.pictures
            ],
            "notes": self.notes,
            "left_out": [*self.failures, *self.problems],
        }

    def _square_metres(self) -> dict[str, tuple[float, float]]:
        """Labelled and predicted, for each class, if every picture's pixel size is known."""
        matrices = [at.square_metres for at in self.tally.pictures if at.scores.confusion.any()]
        known = [matrix for matrix in matrices if matrix is not None]
        if len(known) < len(matrices):
            return {}
        total = np.sum(known, 0)
        areas = zip(total.sum(1).tolist(), total.sum(0).tolist(), strict=True)
        return dict(zip(self.common.classes.names, areas, strict=True))


def assess(
    labels: Labels,
    contender: Contender,
    renamed: Mapping[str, str] | None = None,
    unlabelled: str | None = None,
    area: RegionFile | None = None,
    bands: Sequence[int] | None = None,
) -> Assessment:
    """`unlabelled` is `background` or `unknown`. By default the labels tell which it is."""
    labels, notes = _with_rest_settled(labels, unlabelled, area is None, bands)
    common = CommonClasses.of(labels.names, contender.classes, renamed or {})
    tally, failures = Tally(contender, common, area, bands), []
    paths = [os.path.abspath(picture.shot.path) for picture in labels.pictures]
    top = os.path.commonpath([*map(os.path.dirname, paths)])
    for picture in tqdm(labels.pictures, "Scoring", leave=False, disable=None):
        try:
            tally.add(picture, os.path.relpath(picture.shot.path, top))
        except InputError as error:
            failures.append(str(error))
    if not tally.pictures or not tally.scores.averaged_classes():
        reasons = failures or ["No pixel with data and a prediction is of a class that is scored."]
        raise InputError(f"Nothing could be scored:{bullet_list(reasons)}")
    notes += [*common.notes(), *_caveats(labels, tally)]
    return Assessment(tally, common, contender.facts, notes, labels.problems, failures)


def _with_rest_settled(
    labels: Labels, unlabelled: str | None, guesses_extent: bool, bands: Sequence[int] | None
) -> tuple[Labels, list[str]]:
    if unlabelled == "background":
        return with_background(labels, False)[0], [f"What is not labelled counts as `{OTHER}`."]
    if unlabelled is None and labels.are_complete:
        note = (
            f"Every {' and '.join(labels.names)} is taken to be outlined, so the rest counts as "
            f"`{OTHER}`. If only some are, pass `--unlabelled unknown`."
        )
        labels, parts = with_background(labels, guesses_extent, bands)
        advice = "`--area FILE` sets that part, and `--unlabelled background` takes the whole map."
        return labels, [note, *(f"{part} {advice}" for part in parts)]
    if all(mark.kind is Kind.MASK for picture in labels.pictures for mark in picture.marks):
        return labels, []
    return labels, [
        "Only labelled pixels are scored, so precision and area error speak for those alone. If "
        "all the rest is background, pass `--unlabelled background`."
    ]


def _caveats(labels: Labels, tally: Tally) -> list[str]:
    scores, notes = tally.scores, []
    counts = dict(zip(scores.classes.names, scores.confusion.sum(1), strict=True))
    if sum(map(bool, counts.values())) == 1:
        notes.append("Only one class is labelled, so no false alarm can show: read its recall.")
    if absent := [name for name in scores.averaged_classes() if not counts[name]]:
        notes.append(f"Predicted, but labelled nowhere, and so scored 0: {', '.join(absent)}.")
    if unpredicted := sum(picture.unpredicted for picture in tally.pictures):
        notes.append(f"{unpredicted:,} labelled pixels have no prediction, and are not scored.")
    if labels.unlabelled:
        notes.append(f"{len(labels.unlabelled)} file(s) have no labels, and are not scored.")
    return notes
