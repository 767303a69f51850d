"""A video's areas and counts over time, with few enough points for a page to plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .record import Entry

_MOST_POINTS = 600


def timeline(entry: Entry, in_view: Mapping[int, Mapping[int, int]]) -> dict[str, Any]:
    """`in_view` holds, for each counted class index, the count by frame number.

    Each point of a long video is the mean of a run of frames, and has the time of the first.
    """
    table = np.array(entry.pixels)  # (frames, 1 + classes)
    numbers, pixels = table[:, 0].tolist(), table[:, 1:]
    times = entry.seconds or numbers  # records before format 3 have no seconds
    starts = np.arange(0, len(times), -(-len(times) // _MOST_POINTS))

    def points(values: Any) -> list[float]:
        sums = np.add.reduceat(np.asarray(values, float), starts)
        return (sums / np.diff(starts, append=len(times))).round(1).tolist()

    shares = 100 * pixels / pixels.sum(1, keepdims=True).clip(min=1)
    return {
        "times": [times[at] for at in starts],
        "start": times[0],
        "end": times[-1],
        "inSeconds": bool(entry.seconds),
        "shares": [[index, points(own)] for index, own in enumerate(shares.T) if own.any()],
        "counts": [
            [index, points([counts.get(number, 0) for number in numbers])]
            for index, counts in in_view.items()
        ],
    }
