"""From labels to a taught model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eagle_d2.classes import OTHER
from eagle_d2.errors import InputError
from eagle_d2.media.labels import Labels

from ..weights import Weights
from .edges import fitted_to_outlines
from .estimate import Estimate, estimate
from .examples import Examples, find_examples
from .features import Features, zoomed
from .learner import Head, Learner, Space
from .model_file import with_classes
from .survey import find_stills, survey
from .zoom import remembered_zoom


@dataclass(frozen=True)
class Taught:
    model: Weights
    head: Head
    zoom: float
    estimate: Estimate
    stills: list[Path]  # the pictures that stand for the footage
    problems: list[str]  # files and classes that were left out

    def report(self, labels: Labels) -> list[str]:
        return [
            f"Taught from {len(labels.pictures)} labelled picture(s), at zoom {self.zoom:g}.",
            self.estimate.table(),
            self.estimate.verdict(),
        ]


def teach(features: Features, labels: Labels, zoom: float | None = None) -> Taught:
    """What is unlabelled is unknown. Without a `zoom`, it is found from the labels."""
    problems: list[str] = []
    names, examples = _in_use(labels.names, find_examples(features, labels.pictures))
    shots = [*(picture.shot for picture in labels.pictures), *labels.unlabelled]
    stills = find_stills(features, shots, problems) or [Path(examples.spots.paths[0])]
    zoom = zoom or remembered_zoom(features, names, examples, stills)
    examples, described = examples.described(features, zoom, "Looking at the labels")
    names, examples = _in_use(names, examples)
    problems += [f"The class {at} has no label on data." for at in labels.names if at not in names]
    rest = features.at(survey(features, stills, zoom), zoom, "Looking at the footage")
    space = Space(rest[~rest[:, 0].isnan()], features.widths)

    learner = Learner(names, features.weights.classes, space, examples, described)
    indices = [*map(labels.names.index, names)]
    head = fitted_to_outlines(learner.learn(), features, labels.pictures, indices, zoom)
    model = _model(features, names, head, zoom)
    expected = estimate(names, examples, learner.held_out().numpy(), learner.shares.numpy())
    return Taught(model, head, zoom, expected, stills, problems)


def _in_use(names: Sequence[str], examples: Examples) -> tuple[list[str], Examples]:
    """Without the classes that have no example, which a tool's list may well hold."""
    used, labels = np.unique(examples.labels, return_inverse=True)
    if len(used) < 2:
        found = f"only {names[used[0]]} is" if len(used) else "none is"
        raise InputError(
            f"Teaching needs two classes, but {found} labelled where the footage has data. Mark "
            f"some of the rest as `background`, or pass `--unlabelled background` if all that is "
            f"not labelled is `{OTHER}`."
        )
    return [names[index] for index in used], examples._replace(labels=labels)


def _model(features: Features, names: Sequence[str], head: Head, zoom: float) -> Weights:
    base, opinion_width = features.weights, features.widths[1]
    weight = head.weight[..., None, None]
    layers = {
        "from_cells.weight": weight[:, :-opinion_width].clone(),
        "from_opinion.weight": weight[:, -opinion_width:].clone(),
        "from_opinion.bias": head.bias,
    }
    settings = zoomed(features.settings, zoom) | {
        "MODEL.META_ARCHITECTURE": "TaughtNet",
        "MODEL.TAUGHT.BASE_CLASS_COUNT": len(base.classes),
    }
    return with_classes(base, names, base.tensors | layers, settings)
