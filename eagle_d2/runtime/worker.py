"""Segmenting one photo, map or video into its output files."""

import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from eagle_d2.errors import InputError, WriteError
from eagle_d2.media import Box, Source, open_source
from eagle_d2.media.masks import open_ids
from eagle_d2.storage import atomic_path

from .areas import Areas
from .board import Board, Task
from .folder import OutputFolder
from .layout import MAP_CONFIDENCE, OBJECT_LAYER, OBJECTS, is_corrected
from .objects.listing import listed_classes
from .outputs import OUTPUTS, Legend, PhotoResult, Result
from .overlap import Behind
from .predictor import Predictor
from .record import progress_folder
from .request import Request
from .scale import Scale
from .supply import Supply
from .team import TeamError
from .video import Watcher

if TYPE_CHECKING:
    from eagle_d2.media.regions import Region

# Of a map, for one process. Tiles on the border of two shares are run twice.
_FEWEST_PARTS, _MOST_PARTS = 4, 256
_OBJECT_KINDS = (OBJECTS, OBJECT_LAYER)


@dataclass
class Worker:
    """Fills in the entry. What is finished of a map or a video is kept for the next job."""

    predictor: Predictor
    request: Request
    legend: Legend
    board: Board
    folder: OutputFolder
    task: Task
    processes: int = 1  # that may share a large map
    overlaps: bool = False  # reading and writing with the network
    shows_progress: bool = True

    def __post_init__(self) -> None:
        self.entry, self.to = self.task.entry, self.task.to
        self._trust = self.predictor.new_trust()

    def run(self) -> None:
        """Does the task, and tells the board. Only an error in writing is raised."""
        entry, path = self.entry, str(self.to.shot.path)
        if self.task.share:
            self._share()
            return self.board.finish_share(self.task)
        if not self.missing_kinds(entry.is_map):
            return self.board.finish(entry, False)
        try:
            if self.to.shot.is_video:
                self._video()
            else:
                with self._opened() as (source, regions):
                    if shares := self._shares(source):
                        return self.board.split(self.task, shares)
                    self._picture(source, regions)
        except WriteError, TeamError:
            raise
        except InputError as error:
            entry.problem = str(error) if path in str(error) else f"{path}: {error}"
        else:
            entry.made, entry.is_outdated = entry.aim, False
            if self._trust.is_complete:  # outputs that follow written ids leave the score as it is
                entry.trust = self._trust.score
        self.board.finish(entry, True)

    def missing_kinds(self, is_map: bool) -> list[str]:
        """A finished file's outputs are not written again, as the user may have corrected them."""
        entry, to, counted = self.entry, self.to, list(self.legend.counted.values())

        def is_whole(kind: str) -> bool:
            if kind in _OBJECT_KINDS and listed_classes(to.path(OBJECTS)) != counted:
                return False
            if is_map and (layer := OUTPUTS[kind].layer):
                from .outputs.geopackage import lacks_layer  # GDAL takes a moment to load

                return not lacks_layer(to.path(kind), layer)
            frames = [row[0] for row in entry.pixels] if to.has_frames(kind) else [0]
            return all(to.path(kind, frame).exists() for frame in frames)

        kinds = self.request.kinds(to.shot, is_map)
        return [kind for kind in kinds if entry.is_outdated or not is_whole(kind)]

    def _start_writing(self, is_map: bool = False, goes_on: bool = False) -> list[str]:
        """Removes outdated results, now that there will be new ones. Gives the kinds to write.

        If it `goes_on` with a video, they are gone already, and the frames that it finds are new.
        """
        entry = self.entry
        entry.is_map = is_map
        if entry.is_outdated:
            entry.trust = None
            if entry.done:
                entry.made = entry.damage = ""
                self.board.save(entry)
            for path in () if goes_on else self.to.all_existing(entry.kinds):
                path.unlink()
            entry.kinds = self.request.possible_kinds(self.to.shot)
        kinds = self.missing_kinds(is_map)
        if OBJECTS in kinds:  # it must not vouch for a layer of other classes
            self.to.path(OBJECTS).unlink(missing_ok=True)
        return kinds

    def _needs_confidence(self, is_map: bool) -> bool:
        return not {"confidence", MAP_CONFIDENCE, *_OBJECT_KINDS}.isdisjoint(
            self.missing_kinds(is_map)
        )

    @contextmanager
    def _opened(self) -> Iterator[tuple[Source, Sequence[Region]]]:
        with ExitStack() as held:
            source = held.enter_context(open_source(self.to.shot.path, self.request.bands))
            if source.is_map and self.overlaps:
                from .read_ahead import ReadAhead  # GDAL takes a moment to load

                source = held.enter_context(ReadAhead(source))
            yield source, self.request.regions.on(source) if self.request.regions else []

    def _shares(self, source: Source) -> list[tuple[Box, ...]]:
        """Runs of a large map's parts, if other processes could help with it."""
        if self.processes == 1 or not source.is_map or self.task.joins or self._ids_path(source):
            return []
        scale = self.predictor.scale_of(source)
        parts = list(self.predictor.segmentation(source, scale).parts())
        if len(parts) < _FEWEST_PARTS * 2:
            return []
        self._announce(source, scale)
        length = min(max(-(-len(parts) // self.processes), _FEWEST_PARTS), _MOST_PARTS)
        return list(itertools.batched(parts, length))

    def _share(self) -> None:
        """Only keeps its parts. Joining them is then the same as going on after a stop."""
        needs_confidence = self._needs_confidence(is_map=True)
        try:
            with self._opened() as (source, regions):
                areas = Areas(source, len(self.legend.classes), regions)
                segmentation = self.predictor.segmentation(source, self.predictor.scale_of(source))
                supply = Supply(segmentation, areas, self.board, self.entry.stem, needs_confidence)
                for part in self._counted(self.task.share, "part"):
                    supply.piece(part)
        except WriteError, TeamError:
            raise
        except InputError:
            pass  # joining comes to the same part, and names its problem

    def _picture(self, source: Source, regions: Sequence[Region]) -> None:
        areas = Areas(source, len(self.legend.classes), regions)
        if source.is_map:
            self._map(source, areas, [region.box for region in regions])
        else:
            with_confidence = self._needs_confidence(is_map=False)
            result = PhotoResult(source, self.legend, with_confidence, self.to.picture_stem())
            self._segment(result, areas)
            self._write(result, self._start_writing())
        self.entry.pixels = areas.pixel_rows()
        self.entry.square_metres = areas.square_metre_rows()

    def _map(self, source: Source, areas: Areas, boxes: Sequence[Box]) -> None:
        from .outputs.geotiff import MapResult, ViewedSource  # GDAL takes a moment to load

        extent = Box.of(source.size)
        if boxes:
            corners = np.array([*filter(None, map(extent.overlap, boxes))])
            extent = Box(*corners[:, :2].min(0).tolist(), *corners[:, 2:].max(0).tolist())
        with_confidence = self._needs_confidence(is_map=True)
        with MapResult(
            ViewedSource(source, extent), self.legend, self.folder.scratch_map, with_confidence
        ) as result:
            self._segment(result, areas)
            result.finish()
            self._write(result, self._start_writing(is_map=True))

    def _video(self) -> None:
        from .video.job import VideoJob  # FFmpeg takes a moment to load

        entry = self.entry
        if self.request.area:
            raise InputError(
                f"{self.to.shot.path}: is not georeferenced, so --area cannot lie on it."
            )
        kinds = self.missing_kinds(is_map=False)
        with self._watchers(kinds) as watchers:
            job = VideoJob(
                self.predictor,
                self.request,
                self.legend,
                entry,
                self.to,
                progress_folder(self.folder.private, entry.stem),
                kinds,
                watchers,
            )
            self._start_writing(goes_on=job.goes_on)
            job.run(self._write, self._trust, self._counted)

    @contextmanager
    def _watchers(self, kinds: Sequence[str]) -> Iterator[list[Watcher]]:
        """Each is given every frame of a video with its masks, in their order."""
        if OBJECTS not in kinds:
            yield []
            return
        from .objects.following import listing_tracks  # SciPy takes a moment to load

        with listing_tracks(self.to.path(OBJECTS), self.predictor, self.legend.counted) as watcher:
            yield [watcher]

    def _segment(self, result: Result, areas: Areas) -> None:
        source, entry = result.source, self.entry
        scale = self.predictor.scale_of(source)
        result.zoom = scale.factor(source.size)
        segmentation = self.predictor.segmentation(source, scale)
        parts: Iterable[Box] = list(segmentation.parts())
        if source.is_map:
            self._announce(source, scale)
            parts = self._counted(parts, "part")
        with (
            self._written_ids(source) as written,
            Behind(self.overlaps and source.is_map) as behind,
        ):
            supply = Supply(
                segmentation, areas, self.board, entry.stem, result.with_confidence, source.is_map
            )
            for part in parts:
                piece, is_new = supply.piece(part, written)
                if piece is None:
                    continue
                if is_new:
                    behind.call(result.add, piece)
                else:
                    behind.wait()
                    result.restore(piece, segmentation.cells_read_for(piece))
                areas.add(piece)
                self._trust.add(piece.counts)
        entry.scale = scale.described(source)

    @contextmanager
    def _written_ids(self, source: Source) -> Iterator[Callable[[Box], np.ndarray] | None]:
        """A finished file's further outputs follow its ids, with any corrections of the user's."""
        if (path := self._ids_path(source)) is None:
            yield None
            return
        with open_ids(path, source.size, len(self.legend.classes)) as read:
            yield read

    def _ids_path(self, source: Source) -> Path | None:
        """Of the ids that an earlier job wrote, if they still hold."""
        path = self.to.path("_geotiff" if source.is_map else "ids")
        return None if self.entry.is_outdated or not path.exists() else path

    def _announce(self, source: Source, scale: Scale) -> None:
        if not self.task.joins:
            tqdm.write(f"{self.entry.shown}: {scale.described(source)}")

    def _counted[T](self, items: Iterable[T], unit: str, total: int | None = None) -> Iterable[T]:
        hidden = None if self.shows_progress else True
        return tqdm(items, self.to.shot.path.name, total, False, unit=unit, disable=hidden)

    def _write(self, result: Result, kinds: Sequence[str], frame: int = 0) -> None:
        for kind in kinds:
            if not is_corrected(kind, path := self.to.path(kind, frame)):
                with atomic_path(path) as partial:
                    if OUTPUTS[kind].layer and path.exists():
                        shutil.copyfile(path, partial)  # for its other layers
                    OUTPUTS[kind].write(result, partial)
