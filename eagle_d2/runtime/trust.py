"""How far a picture's masks can be trusted, judged by the model's own confidence."""

import math
from collections.abc import Sequence

import numpy as np

from eagle_d2.errors import bullet_list

LEVELS = 256  # of confidence; the last stands for a probability of 1
THRESHOLD = 85  # a lower score is doubtful; the zoo's models give ordinary footage about 92
DOUBT = (
    "unlike what the model knows. The usual causes are thermal, night or indoor footage, or a "
    "wrong scale."
)
_USUAL_CHOICES = 7  # the zoo's classes, for which the threshold is set


class Trust:
    """Of one photo, map or video, summed piece by piece."""

    def __init__(self, class_count: int, choices: int) -> None:
        """`choices` are the network's channels, of which several may be shown as one class."""
        self.counts = np.zeros((class_count, LEVELS), np.int64)  # pixels, by class and confidence
        self._choices = choices
        self.is_complete = True

    def add(self, counts: np.ndarray | None) -> None:
        """None stands for pixels whose confidence is not known."""
        if counts is None:
            self.is_complete = False
        else:
            self.counts[: len(counts)] += counts

    @property
    def score(self) -> float | None:
        """From 0 to 100. None if no pixel holds data, or if the confidence of some is not known."""
        if not (self.is_complete and self.counts.any()):
            return None
        mean = np.average(np.linspace(0, 1, LEVELS), weights=self.counts.sum(0))
        # More names share the probability. With this power, a pure guess among any number of them
        # scores what one among the usual number does, and certainty still scores 100.
        power = math.log(_USUAL_CHOICES, max(self._choices, _USUAL_CHOICES))
        return round(100 * float(mean) ** power, 1)

    @property
    def is_doubtful(self) -> bool:
        return is_doubtful(self.score)


def is_doubtful(score: float | None) -> bool:
    return score is not None and score < THRESHOLD


def warning(scores: Sequence[tuple[str, float | None]]) -> str:
    """One for any number of files, each given as its name and score. Empty if none is doubtful."""
    doubtful = sorted((score, name) for name, score in scores if is_doubtful(score))
    if not doubtful:
        return ""
    return (
        f"Warning: the masks of {len(doubtful)} of {len(scores)} file(s) may be wrong, as their "
        f"trust is under {THRESHOLD} of 100. The footage may be {DOUBT}"
        + bullet_list([f"{name}: {score}" for score, name in doubtful], 5)
    )
