"""Thinning a sequence."""

from collections.abc import Sequence


def evenly_spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of them, or with 0 all."""
    count = min(count or len(items), len(items))
    return [items[index * len(items) // count] for index in range(count)]
