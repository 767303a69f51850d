"""Which frames of a video are wanted."""

import math
from dataclasses import dataclass

from eagle_d2.errors import InputError


@dataclass(frozen=True)
class Span:
    """From `start` up to, but without, `end`, both in seconds since the first frame."""

    start: float = 0
    end: float = math.inf
    every: int = 1  # of those frames, the first and then each that many later

    def __post_init__(self) -> None:
        if not 0 <= self.start < math.inf:
            raise InputError(f"--start must be a time of 0 or more, but is {self.start:g}.")
        if not self.end > self.start:
            raise InputError(f"--end must be later than {self.start:g} s, but is {self.end:g}.")
        if self.every < 1:
            raise InputError(f"--every must be 1 or more, but is {self.every}.")


WHOLE = Span()
