"""Thinning a sequence."""

from collections.abc import Sequence

import numpy as np


def evenly_spaced[Item](
    items: Sequence[Item], count: int, weights: Sequence[float] | None = None
) -> list[Item]:
    """At most `count` of them, or with 0 all. With `weights`, heavy ones are taken more densely."""
    count = min(count or len(items), len(items))
    if weights is None or count == len(items) or len(set(weights)) == 1:
        return [items[index * len(items) // count] for index in range(count)]
    ends = np.cumsum(weights)
    places = ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)
    return [items[place] for place in np.unique(places)]
