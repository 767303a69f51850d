"""From labels of any kind to a few thousand spots, each with a class and a weight."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from torch import Tensor
from tqdm import tqdm

from eagle_d2.classes import IGNORE
from eagle_d2.errors import InputError
from eagle_d2.media import Box
from eagle_d2.media.labels import Kind, PictureLabels, Shape

from .features import Features, Grid, Spots, rescaled

MOST_TILES = 600  # as many as 40 photos have
_MOST_OF_A_CLASS = 1000  # spots, besides its clicks
_SHRINK, _CELL = 2, 7  # areas are drawn at half the network's size, where a token spans 7 pixels
_FOLDS = 5
FOUND = np.dtype(
    [
        ("picture", "i4"),
        ("tile", "i4"),
        ("place", "i4", 2),
        ("label", "i8"),
        ("pixels", "i4"),  # that it stands for; a click has none
        ("by_stroke", "?"),
    ]
)


class Examples(NamedTuple):
    spots: Spots
    labels: np.ndarray  # (N,) class indices
    weights: np.ndarray  # (N,) float32; a click has 1
    pictures: np.ndarray  # (N,) numbers, in the order of the footage
    tiles: np.ndarray  # (N,) numbers, in the order of the pictures and then row by row
    by_strokes: np.ndarray  # (N,) bool: whether its tile has a stroke of its class

    def take(self, chosen: np.ndarray) -> Examples:
        return Examples(self.spots.take(chosen), *(field[chosen] for field in self[1:]))

    def described(self, features: Features, zoom: float, purpose: str) -> tuple[Examples, Tensor]:
        """Those that lie on data, and their descriptions."""
        rows = features.at(self.spots, zoom, purpose)
        on_data = ~rows[:, 0].isnan()
        if not on_data.any():
            raise InputError(f"{self.spots.paths[0]}: holds no data where it is labelled.")
        return self.take(on_data.numpy()), rows[on_data]

    @property
    def miss_borders(self) -> bool:
        """Strokes run through the middle of things, so holding them out tests no border."""
        return bool(self.weights[self.by_strokes].sum() > 0.2 * self.weights.sum())

    def folds(self) -> np.ndarray:
        """(N,) from 0. Neighbours share a fold, as they would give each other's answers away."""
        groups = self.pictures if len(np.unique(self.pictures)) >= 3 else self.tiles
        ranks = np.unique(groups, return_inverse=True)[1]
        count = int(ranks.max()) + 1
        return ranks * min(_FOLDS, count) // count


def find_examples(features: Features, pictures: Sequence[PictureLabels]) -> Examples:
    """Every click, and spots spread over the strokes, areas and masks."""
    random, parts, tile = np.random.default_rng(0), [np.zeros(0, FOUND)], 0
    pictures = sorted(pictures, key=lambda picture: picture.shot.path)
    for number, picture in enumerate(tqdm(pictures, "Reading labels", leave=False, disable=None)):
        for part in spots_by_tile(picture, features.grid(picture.shot.path, 1), random):
            part["picture"], part["tile"], tile = number, tile, tile + 1
            parts.append(part)
    found = np.concatenate(parts)
    found = found[in_few_tiles(found["tile"], found["label"], MOST_TILES) | (found["pixels"] == 0)]
    paths = [picture.shot.path for picture in pictures]
    return weighed(found, paths, random)[0]


def weighed(
    found: np.ndarray,
    paths: Sequence[Path],
    random: np.random.Generator,
    most: int = _MOST_OF_A_CLASS,
) -> tuple[Examples, np.ndarray]:
    """The clicks and up to `most` other spots of each class, and (N,) bool for which those are."""
    weights = (found["pixels"] == 0).astype(np.float32)
    for label in np.unique(found["label"]):
        drawn = random.permutation(
            np.flatnonzero((found["label"] == label) & (found["pixels"] > 0))
        )
        # Spots of one area say much the same, so a thousand of them count as a hundred clicks.
        worth = min(len(drawn), 3 * min(len(drawn), _MOST_OF_A_CLASS) ** 0.5)
        drawn = drawn[:most]
        weights[drawn] = worth * found["pixels"][drawn] / max(found["pixels"][drawn].sum(), 1)
    kept = weights > 0
    found = found[kept]
    spots = Spots(np.array([*map(str, paths)])[found["picture"]], found["place"].copy())
    labels, by_strokes = found["label"].copy(), found["by_stroke"]
    return Examples(spots, labels, weights[kept], found["picture"], found["tile"], by_strokes), kept


def in_few_tiles(tiles: np.ndarray, labels: np.ndarray, most: int) -> np.ndarray:
    """(N,) bool: the spots of at most that many tiles, which the classes choose in turn."""
    random, turns = np.random.default_rng(0), list[tuple[int, int]]()
    for label in np.unique(labels):
        turns += enumerate(random.permutation(np.unique(tiles[labels == label])).tolist())
    return np.isin(tiles, list(dict.fromkeys(tile for _, tile in sorted(turns)))[:most])


def spots_by_tile(
    picture: PictureLabels, grid: Grid, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Records of the type `FOUND`, whose `picture` and `tile` are left to the caller."""
    for _, core in grid.tiles:
        marks = picture.marks_near(core)
        found = [
            _clicks(mark, core)
            for mark in marks
            if isinstance(mark, Shape) and mark.kind is Kind.POINT
        ]
        if drawn := [mark for mark in marks if mark.kind is not Kind.POINT]:
            height, width = rescaled(core, grid.size, grid.scaled).size
            size = max(height // _SHRINK, 1), max(width // _SHRINK, 1)
            found.append(_spread(picture.with_marks(drawn).rasterise(core, size), core, random))
        if found:
            joined = np.concatenate(found)
            stroked = [at.label for at in marks if at.kind is Kind.STROKE]
            joined["by_stroke"] = np.isin(joined["label"], np.array(stroked))
            yield joined[joined["label"] != IGNORE]


def _clicks(mark: Shape, core: Box) -> np.ndarray:
    places = np.floor(shapely.get_coordinates(mark.geometry)[:, ::-1])
    places = places[((places >= core[:2]) & (places < core[2:])).all(1)]
    found = np.zeros(len(places), FOUND)
    found["place"], found["label"] = places, mark.label
    return found


def _spread(ids: np.ndarray, core: Box, random: np.random.Generator) -> np.ndarray:
    """One pixel of each class in each cell, so that no thin stroke or small object is missed."""
    places = np.argwhere(ids != IGNORE)
    places = places[random.permutation(len(places))]
    labels, (rows, columns) = ids[tuple(places.T)], (places // _CELL).T
    keys = (rows * ids.shape[1] + columns) * IGNORE + labels
    _, first, pixels = np.unique(keys, return_index=True, return_counts=True)
    found = np.zeros(len(first), FOUND)
    found["place"] = (places[first] + 0.5) * np.divide(core.size, ids.shape) + core[:2]
    found["label"], found["pixels"] = labels[first], pixels
    return found
