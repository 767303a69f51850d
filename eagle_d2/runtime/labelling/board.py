"""The tiles of one picture, and whether the base model has seen each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from eagle_d2.media import Box
from eagle_d2.spacing import evenly_spaced

from ..teaching.features import Features, Grid, Stored

WAITING, READY, EMPTY = range(3)
_MOST_OF_A_MARK = 16


class View(NamedTuple):
    path: Path
    box: Box


class Board:
    def __init__(self, features: Features, path: Path, zoom: float) -> None:
        self.path, self._features, self._key = path, features, features.key(path)
        self.grid: Grid = features.grid(path, zoom, with_empty=True)
        self.cores = np.array([tile.core for tile in self.grid.tiles])
        self.states = np.full(len(self.cores), WAITING)
        self._tree = shapely.STRtree(shapely.box(*self.cores[:, [1, 0, 3, 2]].T))

    def within(self, box: Box) -> np.ndarray:
        """The numbers of the tiles that overlap it, from its middle outwards."""
        cores = self.cores
        near = np.flatnonzero((cores[:, :2] < box[2:]).all(1) & (cores[:, 2:] > box[:2]).all(1))
        offsets = cores[near, :2] + cores[near, 2:] - np.add(box[:2], box[2:])
        return near[np.argsort(np.hypot(*offsets.T), kind="stable")]

    def under(self, geometries: Sequence[Any]) -> np.ndarray:
        """The numbers of the tiles that these touch. A few stand for one that touches many."""
        owners, numbers = self._tree.query(np.array(geometries, object), "intersects")
        kept = np.ones(len(numbers), bool)
        for large in np.flatnonzero(np.bincount(owners) > _MOST_OF_A_MARK):
            own = owners == large
            kept[own] = np.isin(numbers[own], evenly_spaced(sorted(numbers[own]), _MOST_OF_A_MARK))
        return np.unique(numbers[kept])

    def stored(self, number: int) -> Stored | None:
        """None unless it is ready. One that has left the cache will be run again."""
        if self.states[number] != READY:
            return None
        stored = self._features.kept(self._key, self.grid, self.grid.tiles[number])
        if stored is None:
            self.states[number] = WAITING
        return stored
