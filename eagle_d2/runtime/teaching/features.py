"""What the base model sees at any spot of the footage. Each tile is run once, and kept on disk."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from eagle_d2.errors import InputError
from eagle_d2.media import Box, Source, open_source
from eagle_d2.media.box import Size
from eagle_d2.media.companions import stamp
from eagle_d2.networks import Network
from eagle_d2.networks.taught_net import describe, neighbours
from eagle_d2.storage import cached_tensors, checksum, digest

from ..scale import WorkingScale
from ..scaled import ScaledSource
from ..settings import IMPLIED, Settings, for_this_machine
from ..tiles import Tiling
from ..weights import Weights

_VERSION = 1  # of what is kept on disk
_LARGEST_TILE = 1024

_Opener = Callable[[], Source]
# Of one tile: the parts of its `Description`, each (h, w, channels), and `valid` (h, w).
Stored = dict[str, Tensor]


class Spots(NamedTuple):
    """Pixels of the footage."""

    paths: np.ndarray  # (N,) str
    places: np.ndarray  # (N, 2) int: row and column

    def take(self, chosen: np.ndarray) -> Spots:
        return Spots(self.paths[chosen], self.places[chosen])


class Tile(NamedTuple):
    box: Box  # in the scaled picture
    core: Box  # in the picture itself: the pixels for which this tile speaks


class Grid(NamedTuple):
    """How `predict` cuts up one picture."""

    size: Size
    scaled: Size
    tiles: list[Tile]  # row by row


def zoomed(settings: Settings, zoom: float) -> dict[str, Any]:
    """With which a model sees frames and maps that many times larger."""
    return {
        **settings,
        "INPUT.MIN_SIZE_TEST": round(settings["INPUT.MIN_SIZE_TEST"] * zoom),
        "TEST.PIXEL_METRES": settings["TEST.PIXEL_METRES"] / zoom,
    }


def scaled_size(source: Source, settings: Settings) -> Size:
    keys = ("INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST", "TEST.PIXEL_METRES")
    return WorkingScale(*(settings[key] for key in keys)).choose(source, settings["MODEL.DEVICE"])[
        0
    ]


def rescaled(box: Box, size: Size, other: Size) -> Box:
    """To the nearest pixels. Boxes that meet still do."""
    return Box(*(round(edge * other[at % 2] / size[at % 2]) for at, edge in enumerate(box)))


class Features:
    """`changes` override the model's settings, and `bands` choose a raster's."""

    def __init__(
        self,
        weights: Weights,
        changes: Mapping[str, Any] | None = None,
        bands: Sequence[int] | None = None,
    ) -> None:
        self.weights, self.bands = weights, bands
        self.give_way: Callable[[], None] = lambda: None  # called often; it may wait, or raise
        self.settings = own = for_this_machine(weights.name, weights.settings, changes or {})
        if (kind := own["MODEL.META_ARCHITECTURE"]) != "DetailNet" or own["TEST.POLAR"]:
            raise InputError(
                f"{weights.name} is a {kind}, but teaching starts from a plain DetailNet, such as "
                "the zoo's `best`. To add labels to a taught model, teach again from all of them."
            )
        own["TEST.TILE_SIZE"] = min(own["TEST.TILE_SIZE"] or _LARGEST_TILE, _LARGEST_TILE)
        self._tiling = Tiling(own["TEST.TILE_SIZE"], own["TEST.TILE_OVERLAP"])
        stored = [(key, own[key]) for key in IMPLIED if own[key] != IMPLIED[key]]
        self._model_key = digest((_VERSION, checksum(weights.tensors), stored, bands))
        # The widths of the last two parts of a description. The backbone's part comes first.
        self.widths = own["MODEL.DETAIL_NET.HIDDEN_DIM"], 2 * len(weights.classes)

    def key(self, path: Path) -> str:
        """Changes with the file and with the model."""
        return digest((self._model_key, path.resolve(), stamp(path)))

    def grid(self, path: Path, zoom: float, with_empty: bool = False) -> Grid:
        """Leaving out the tiles that hold no data takes a reading of the whole picture."""
        with self._opener(path) as opened:
            return self._grid(path, zoom, opened, with_empty)

    def kept(self, key: str, grid: Grid, tile: Tile) -> Stored | None:
        """If that tile of the picture with this `key` has been run."""
        with suppress(KeyError):
            return cached_tensors("teaching", (key, grid.scaled, tile.box), _not_kept)
        return None

    @contextmanager
    def running(self, path: Path, grid: Grid) -> Iterator[Callable[[Tile], bool]]:
        """Gives a function that runs a tile and keeps the result, or is False if it has no data."""
        with self._opener(path) as opened:
            key, stored = self.key(path), self._tile_reader(path, grid, opened)

            def run(tile: Tile) -> bool:
                if self.kept(key, grid, tile) is not None:
                    return True
                return _holds_data(opened(), tile.core) and bool(stored(tile.box))

            yield run

    def at(self, spots: Spots, zoom: float, purpose: str = "Looking") -> Tensor:
        """(N, D) float32, to which a TaughtNet's logits are linear. NaN where there is no data."""
        found: list[tuple[np.ndarray, Tensor]] = []
        with tqdm(None, purpose, len(spots.paths), False, unit="spot", disable=None) as progress:
            for path in dict.fromkeys(spots.paths):
                own = np.flatnonzero(spots.paths == path)
                for inside, rows in self._of_picture(Path(path), spots.places[own], zoom):
                    found.append((own[inside], rows))
                    progress.update(len(rows))
        joined = torch.full((len(spots.paths), found[0][1].shape[1] if found else 1), torch.nan)
        for indices, rows in found:
            joined[indices] = rows
        return joined

    def _of_picture(
        self, path: Path, places: np.ndarray, zoom: float
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """For each tile, which of the places lie in it, and their descriptions."""
        with self._opener(path) as opened:
            grid = self._grid(path, zoom, opened)
            stored = self._tile_reader(path, grid, opened)
            for box, core in grid.tiles:
                inside = ((places >= core[:2]) & (places < core[2:])).all(1)
                if inside.any():
                    yield inside, described(stored(box), grid, box, places[inside])

    def _tile_reader(self, path: Path, grid: Grid, opened: _Opener) -> Callable[[Box], Stored]:
        key = self.key(path)
        scaled = cache(lambda: ScaledSource(opened(), grid.scaled, self._network.device))
        return lambda box: cached_tensors(
            "teaching", (key, grid.scaled, box), partial(self._run, scaled, box)
        )

    @contextmanager
    def _opener(self, path: Path) -> Iterator[_Opener]:
        """A photo whose features are all on disk is not even decoded."""
        with ExitStack() as stack:
            yield cache(lambda: stack.enter_context(open_source(path, self.bands)))

    def _grid(self, path: Path, zoom: float, opened: _Opener, with_empty: bool = False) -> Grid:
        def cut() -> dict[str, Tensor]:
            source = opened()
            scaled = scaled_size(source, zoomed(self.settings, zoom))
            tiles = []
            for box, core in _tiles(self._tiling, source.size, scaled):
                self.give_way()
                if core.area and (with_empty or _holds_data(source, core)):
                    tiles.append((*box, *core))
            return {"sizes": torch.tensor([source.size, scaled]), "tiles": torch.tensor(tiles)}

        stored = cached_tensors("teaching", (self.key(path), zoom, with_empty), cut)
        size, scaled = map(tuple, stored["sizes"].tolist())
        tiles = [Tile(Box(*edges[:4]), Box(*edges[4:])) for edges in stored["tiles"].tolist()]
        return Grid(size, scaled, tiles)

    @cached_property
    def _network(self) -> Network:
        """Built only if some tile is new, as that takes seconds."""
        network = self.weights.build_network(self.settings)
        for layer in network.modules():
            layer.register_forward_pre_hook(lambda *_: self.give_way())
        return network

    @torch.no_grad()
    def _run(self, opened: Callable[[], ScaledSource], box: Box) -> Stored:
        network, scaled = self._network, opened()
        own = rescaled(box, scaled.size, scaled.source.size)
        scaled.forget(lambda cell: not cell.overlap(own))
        patch, valid = scaled.read(box), scaled.valid(own)
        assert patch is not None and valid is not None
        images = patch.maps[None]
        outputs = network.outputs(images, network.target_view, cached=network.caches_tiles)
        parts = describe(images, outputs)._asdict()
        stored = {name: maps[0].permute(1, 2, 0).half() for name, maps in parts.items()}
        height, width = stored["shares"].shape[:2]
        valid = cv2.resize(valid.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
        return stored | {"valid": torch.from_numpy(valid).bool()}


def _tiles(tiling: Tiling, size: Size, scaled: Size) -> Iterator[Tile]:
    """Where two tiles overlap, each speaks for the nearer half."""
    axes = []
    for length in scaled:
        starts, side = tiling.starts(length), min(tiling.size, length)
        cuts = [0, *((one + side + two) // 2 for one, two in itertools.pairwise(starts)), length]
        axes.append([(at, at + side, *cuts[index : index + 2]) for index, at in enumerate(starts)])
    for rows, columns in itertools.product(*axes):
        edges = [edge for pair in zip(rows, columns, strict=True) for edge in pair]
        yield Tile(Box(*edges[:4]), rescaled(Box(*edges[4:]), scaled, size))


def _holds_data(source: Source, box: Box) -> bool:
    window = source.read(box)
    return window is not None and (window.valid is None or bool(window.valid.any()))


def _not_kept() -> Stored:
    raise KeyError


def described(stored: Stored, grid: Grid, box: Box, places: np.ndarray) -> Tensor:
    """(N, D) of the picture's pixels (N, 2), which lie in the tile with that box."""
    places = ((places + 0.5) * np.divide(grid.scaled, grid.size) - box[:2]) / box.size
    cells, size = stored["cells"], np.array(stored["valid"].shape)
    rows, columns = torch.from_numpy((places * size).astype(np.int64).clip(0, size - 1)).T
    factor = size[0] // len(cells)
    numbers = torch.arange(cells.shape[:2].numel()).view(1, 1, *cells.shape[:2])
    near = neighbours(numbers.float())[0, 0, :, rows // factor, columns // factor].T.long()
    shares = stored["shares"][rows, columns].float()
    mixed = (shares[:, None] @ cells.flatten(0, 1)[near].float())[:, 0]
    joined = torch.cat([mixed, stored["opinion"][rows, columns].float()], 1)
    joined[~stored["valid"][rows, columns]] = torch.nan
    return joined
