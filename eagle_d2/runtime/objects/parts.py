"""The connected parts of a class. They are found cell by cell, and joined across the borders."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from eagle_d2.media import Box


class Part(NamedTuple):
    box: Box
    first: tuple[int, int]  # the row and column of its first pixel in reading order
    area: int
    total: int  # of its pixels' confidence
    peak: int

    def joined(self, other: Part) -> Part:
        box = Box(*map(min, self.box[:2], other.box[:2]), *map(max, self.box[2:], other.box[2:]))
        sums = self.area + other.area, self.total + other.total
        return Part(box, min(self.first, other.first), *sums, max(self.peak, other.peak))


class PartFinder:
    """Takes the cells of a grid in reading order, and holds the parts of only one row of them.

    Cells may be left out. Parts are numbered from 1, and 0 stands for none.
    """

    def __init__(self, width: int) -> None:
        self._parts: list[Part] = []
        self._touching = [np.zeros((2, 0), int)]  # pairs of numbers
        # The numbers along the borders, with one more pixel at each end.
        self._above, self._below = np.zeros((2, width + 2), int)
        self._left = np.zeros(0, int)
        self._last = Box(0, 0, 0, 0)

    def add(self, cell: Box, mask: np.ndarray, confidence: np.ndarray) -> None:
        labels, parts = _parts_in(cell, mask, confidence)
        top, bottom, left, right = (
            np.where(edge, edge + len(self._parts), 0)
            for edge in (labels[0], labels[-1], labels[:, 0], labels[:, -1])
        )
        if cell.top == self._last.top and cell.left == self._last.right > 0:
            self._note_touching(left, self._left)
        if cell.top not in (self._last.top, self._last.bottom):  # a whole row was left out
            self._above[:] = 0
        self._note_touching(top, self._above[cell.left : cell.right + 2])
        self._below[cell.left + 1 : cell.right + 1] = bottom
        self._left, self._last = np.pad(right, 1), cell
        self._parts += parts

    def end_row(self, is_last: bool) -> list[Part]:
        """Those that cannot go on in the next row, in reading order."""
        pairs, count = np.hstack(self._touching), len(self._parts) + 1
        graph = coo_array((np.ones(pairs.shape[1], bool), pairs), (count, count))
        groups = connected_components(graph, directed=False)[1]
        members: dict[int, list[Part]] = {}
        for group, part in zip(groups[1:].tolist(), self._parts, strict=True):
            members.setdefault(group, []).append(part)
        going_on = np.unique(groups[self._below[self._below > 0]]).tolist() if not is_last else []
        numbers = np.zeros(count, int)
        numbers[going_on] = np.arange(len(going_on)) + 1
        self._above, self._below = numbers[groups[self._below]], np.zeros_like(self._below)
        self._parts, self._touching = [_whole(members.pop(g)) for g in going_on], self._touching[:1]
        return sorted(map(_whole, members.values()), key=lambda part: part.first)

    def _note_touching(self, edge: np.ndarray, beyond: np.ndarray) -> None:
        for shift in range(3):  # corners touch too
            pairs = np.stack([edge, beyond[shift : shift + len(edge)]])
            self._touching.append(pairs[:, pairs.all(0)])


def _whole(parts: Iterable[Part]) -> Part:
    return reduce(Part.joined, parts)


def _parts_in(cell: Box, mask: np.ndarray, confidence: np.ndarray) -> tuple[np.ndarray, list[Part]]:
    """The (h, w) number of each pixel's part, and the parts."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    at = np.flatnonzero(mask)
    owners, levels = labels.ravel()[at].astype(int) - 1, confidence.ravel()[at].astype(int)
    columns = at % cell.size[1]

    def least(values: np.ndarray) -> np.ndarray:
        found = np.full(count - 1, np.iinfo(int).max)
        np.minimum.at(found, owners, values)
        return found

    tops, firsts = np.divmod(least(at), cell.size[1])
    edges = [tops, least(columns), -least(-at) // cell.size[1] + 1, 1 - least(-columns), firsts]
    placed = np.add(np.stack(edges, 1), (cell.top, cell.left, cell.top, cell.left, cell.left))
    sums = np.stack([np.bincount(owners), np.bincount(owners, levels), -least(-levels)], 1)
    return labels, [
        Part(Box(top, *others), (top, first), *values)
        for (top, *others, first), values in zip(
            placed.tolist(), sums.astype(int).tolist(), strict=True
        )
    ]
