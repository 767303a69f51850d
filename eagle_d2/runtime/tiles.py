"""Probabilities of an image of any size, from overlapping tiles that fade into each other."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from eagle_d2.media.box import Box, Size

from .passes import TileNetwork, passes_on
from .resampling import Patch, footprint

TileReader = Callable[[Box], Patch | None]  # all of the box, the part that holds data, or None

SURVEY_TILES = 3  # along each side of a survey's tile
_BAND_ROWS = 128
_LARGE_PIXELS = 4096 * 4096


@dataclass(frozen=True)
class Tiling:
    size: int = 0  # 0 predicts the image whole
    overlap: float = 0.25  # the least share of a tile that its neighbour also covers
    # It sees wider tiles first. Its probabilities follow each tile's colours, as more channels.
    survey: TileNetwork | None = None

    def starts(self, length: int) -> list[int]:
        slack = max(length - self.size, 0) if self.size else 0
        gaps = math.ceil(slack / max(int(self.size * (1 - self.overlap)), 1))
        return [slack * index // max(gaps, 1) for index in range(gaps + 1)]

    def predict(self, image: Tensor, network: TileNetwork, size: Size) -> Iterator[Tensor]:
        """The probabilities of the image (3, H, W) at `size`, as bands (C, rows, width)."""
        whole = Patch.whole(image)

        def read(box: Box) -> Patch:
            return Patch(image[:, *box.slices], box, whole.size)

        field = ProbabilityField(self, whole.size, read, network, image.device)
        for band in bands(Box.of(size)):
            patch = field.covering(band, size)
            assert patch is not None
            yield patch.resized(size, band)


def bands(box: Box) -> Iterator[Box]:
    """Few enough rows that all classes' probabilities of them stay small."""
    for top in range(box.top, box.bottom, _BAND_ROWS):
        yield box._replace(top=top, bottom=min(top + _BAND_ROWS, box.bottom))


class ProbabilityField:
    """Runs a tile when a window first needs it. No result depends on the order of the windows."""

    def __init__(
        self,
        tiling: Tiling,
        size: Size,
        read: TileReader,
        network: TileNetwork,
        device: torch.device,
    ) -> None:
        self.size, self._read, self._network = size, read, network
        self._passes = passes_on(device)
        self._starts = [tiling.starts(length) for length in size]
        self._tile = Box.of(
            (min(tiling.size or size[0], size[0]), min(tiling.size or size[1], size[1]))
        )
        # A map keeps rows of tiles waiting, and 16 bits halve that.
        self._is_large = Box.of(size).area > _LARGE_PIXELS
        # By each tile's box: the part of the image that the network saw, and what it gave.
        self._results: dict[Box, tuple[Box, Tensor] | None] = {}
        self._survey = None
        if tiling.survey and tiling.size:
            wider = Tiling(SURVEY_TILES * tiling.size, tiling.overlap)
            self._survey = ProbabilityField(wider, size, read, tiling.survey, device)

    def covering(self, box: Box, size: Size) -> Patch | None:
        """All that is needed for that box of the image at `size`. None where there is no data."""
        window = footprint(box, size, self.size)
        results = [
            (tile, *result)
            for row in self._tiles_over(window)
            for tile, result in zip(row, self._run(row), strict=True)
            if result is not None and result[0].overlap(window)
        ]
        if not results:
            return None
        if results[0][1].size == self.size:  # one tile, with nothing to blend
            return Patch.whole(results[0][2].float())
        total = results[0][2].new_zeros(len(results[0][2]), *window.size, dtype=torch.float32)
        for tile, seen, probabilities in results:
            common = seen.overlap(window)
            assert common is not None
            rows, columns = (
                _tent(length, total.device)[part]
                for length, part in zip(tile.size, common.within(tile).slices, strict=True)
            )
            given, own = Patch.whole(probabilities), common.within(seen)
            held = footprint(own, seen.size, given.size)
            part = Patch(probabilities[:, *held.slices].float(), held, given.size).resized(
                seen.size, own
            )
            total[:, *common.within(window).slices] += part * (rows[:, None] * columns)
        return Patch(total.div_(total.sum(0).clamp(min=1e-12)), window, self.size)

    def prepare(self, box: Box, size: Size) -> None:
        """Runs all tiles for that box together, which fills larger batches than a row does."""
        self._run(self._own_tiles(box, size))

    def tiles_for(self, box: Box, size: Size) -> list[Box]:
        """Those that are read for that box: the survey's, if there is one."""
        tiles = self._own_tiles(box, size)
        if self._survey is None:
            return tiles
        return [*{wide: 0 for tile in tiles for wide in self._survey.tiles_for(tile, self.size)}]

    def forget(self, is_done: Callable[[Box], bool]) -> None:
        self._results = {tile: held for tile, held in self._results.items() if not is_done(tile)}
        if self._survey is not None:
            self._survey.forget(lambda wide: is_done(wide.grown(max(self._tile.size))))

    def _own_tiles(self, box: Box, size: Size) -> list[Box]:
        return [*itertools.chain(*self._tiles_over(footprint(box, size, self.size)))]

    def _tiles_over(self, window: Box) -> list[list[Box]]:
        tops, lefts = (
            starts[bisect.bisect_right(starts, first - length) : bisect.bisect_left(starts, last)]
            for starts, (first, last), length in zip(
                self._starts, window.ranges, self._tile.size, strict=True
            )
        )
        return [[self._tile.moved(top, left) for left in lefts] for top in tops]

    def _run(self, wanted: list[Box]) -> list[tuple[Box, Tensor] | None]:
        waiting = [tile for tile in wanted if tile not in self._results]
        for group in itertools.batched(waiting, self._passes.batch_size(self._tile.area)):
            self._results |= dict.fromkeys(group)
            images = [(tile, image) for tile in group if (image := self._read(tile)) is not None]
            for _, alike in itertools.groupby(images, lambda pair: pair[1].box.size):
                tiles, patches = zip(*alike, strict=True)
                given = self._passes.run(self._network, [*map(self._surveyed, patches)])
                given = given.half() if self._is_large else given
                for index, tile in enumerate(tiles):
                    self._results[tile] = patches[index].box, given[index]
        return [self._results[tile] for tile in wanted]

    def _surveyed(self, tile: Patch) -> Tensor:
        if self._survey is None:
            return tile.maps
        seen = self._survey.covering(tile.box, self.size)
        assert seen is not None  # as the tile holds data
        return torch.cat([tile.maps, seen.resized(self.size, tile.box)])


def _tent(length: int, device: torch.device) -> Tensor:
    centres = torch.arange(length, device=device) + 0.5
    return torch.minimum(centres, length - centres)
