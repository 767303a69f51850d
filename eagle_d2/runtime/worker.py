"""Segmenting one photo, map or video into its output files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from eagle_d2.classes import IGNORE
from eagle_d2.errors import InputError
from eagle_d2.media import Box, Photo, Source, Window, open_source
from eagle_d2.media.camera import Camera
from eagle_d2.media.masks import open_ids
from eagle_d2.storage import atomic_path

from .areas import Areas, Row
from .layout import VIDEO, Destination
from .outputs import OUTPUTS, Legend, PhotoResult, Result, pictures
from .pipeline import Piece
from .predictor import Predictor
from .record import Entry, Record
from .request import Request
from .scale import Scale


@dataclass
class Worker:
    """Fills in the entry. A map's finished parts, and a video's frames, are kept in the record."""

    predictor: Predictor
    request: Request
    legend: Legend
    record: Record
    scratch: Path
    entry: Entry
    to: Destination

    def run(self) -> None:
        if self.to.shot.is_video:
            return self._video()
        with open_source(self.to.shot.path, self.request.bands) as source:
            regions = self.request.regions.on(source) if self.request.regions else []
            areas = Areas(source, len(self.legend.classes), regions)
            if source.is_map:
                self._map(source, areas, [region.box for region in regions])
            else:
                result = PhotoResult(source, self.legend)
                self._segment(result, areas)
                self._write(result, self._start_writing())
            self.entry.pixels = areas.pixel_rows()
            self.entry.square_metres = areas.square_metre_rows()

    def missing_kinds(self) -> list[str]:
        """A finished file's outputs are not written again, as the user may have corrected them."""
        entry, to = self.entry, self.to

        def is_whole(kind: str) -> bool:
            frames = [row[0] for row in entry.pixels] if to.has_frames(kind) else [0]
            return all(to.path(kind, frame).exists() for frame in frames)

        kinds = self.request.kinds(to.shot, entry.is_map)
        return [kind for kind in kinds if entry.is_outdated or not is_whole(kind)]

    def _start_writing(self, is_map: bool = False) -> list[str]:
        """Removes outdated results, now that there will be new ones. Gives the kinds to write."""
        entry = self.entry
        entry.is_map = is_map
        if entry.is_outdated:
            if entry.done:
                entry.made = entry.damage = ""
                self.record.put(entry)
                self.record.save()
            for path in self.to.all_existing(entry.kinds):
                path.unlink()
            entry.kinds = self.request.possible_kinds(self.to.shot)
        return self.missing_kinds()

    def _map(self, source: Source, areas: Areas, boxes: Sequence[Box]) -> None:
        from .outputs.geotiff import MapResult, ViewedSource  # GDAL takes a moment to load

        extent = Box.of(source.size)
        if boxes:
            corners = np.array([*filter(None, map(extent.overlap, boxes))])
            extent = Box(*corners[:, :2].min(0).tolist(), *corners[:, 2:].max(0).tolist())
        with MapResult(
            ViewedSource(source, extent), self.legend, self.scratch / "ids.tif"
        ) as result:
            self._segment(result, areas)
            result.finish()
            self._write(result, self._start_writing(is_map=True))

    def _video(self) -> None:
        from eagle_d2.media.video import Video, writing_video  # FFmpeg takes a moment to load

        path, to = self.to.shot.path, self.to
        if self.request.area:
            raise InputError(f"{path}: is not georeferenced, so --area cannot lie on it.")
        video, kinds = Video(path), self._start_writing()
        rows: list[Row] = []
        with (
            writing_video(to.path(VIDEO), video.rate) if VIDEO in kinds else nullcontext() as write
        ):
            for frame in tqdm(
                video, path.name, video.frame_count, False, unit="frame", disable=None
            ):
                result = PhotoResult(Photo(Window(frame.image), str(path), Camera()), self.legend)
                areas = Areas(result.source, len(self.legend.classes))
                self._segment(result, areas, frame.number)
                if write is not None:
                    write(frame._replace(image=pictures.overlay(result)))
                lacking = [k for k in kinds if k != VIDEO and not to.path(k, frame.number).exists()]
                self._write(result, lacking, frame.number)
                rows += areas.pixel_rows(frame.number)
        self.entry.pixels = rows
        if video.damage:
            self.entry.damage = f"{video.damage}. Its {len(rows)} frames that decode are segmented."

    def _segment(self, result: Result, areas: Areas, frame: int = 0) -> None:
        """A part that has been written, or was kept by an interrupted job, is not run again."""
        source, record, entry = result.source, self.record, self.entry
        keeps = source.is_map or self.to.shot.is_video
        scale = self.predictor.scale_of(source)
        segmentation = self.predictor.segmentation(source, scale)
        parts: Iterable[Box] = list(segmentation.parts())
        if source.is_map:
            tqdm.write(f"{entry.shown}: {_described(source, scale)}")
            parts = tqdm(parts, self.to.shot.path.name, leave=False, unit="part", disable=None)
        with self._written_ids(source, frame) as written:
            for part in parts:
                key = [frame, *part]
                if (ids := written(part) if written else record.part(entry, key)) is not None:
                    if ids.min() < IGNORE:
                        result.restore(restored := Piece(part, ids.reshape(part.size)))
                        areas.add(restored)
                elif (piece := segmentation.piece(part, areas.wanted(part))) is not None:
                    if keeps:
                        record.keep_part(entry, key, piece.ids)
                    result.add(piece)
                    areas.add(piece)
        entry.scale = _described(source, scale)

    @contextmanager
    def _written_ids(
        self, source: Source, frame: int
    ) -> Iterator[Callable[[Box], np.ndarray] | None]:
        """A finished file's further outputs follow its ids, with any corrections of the user's."""
        path = self.to.path("_geotiff" if source.is_map else "ids", frame)
        if self.entry.is_outdated or not path.exists():
            yield None
            return
        with open_ids(path, source.size, len(self.legend.classes)) as read:
            yield read

    def _write(self, result: Result, kinds: Sequence[str], frame: int = 0) -> None:
        for kind in kinds:
            with atomic_path(self.to.path(kind, frame)) as partial:
                OUTPUTS[kind].write(result, partial)


def _described(source: Source, scale: Scale) -> str:
    factor = (Box.of(scale.size).area / Box.of(source.size).area) ** 0.5
    return " ".join([f"Scale {factor:.3g}, {scale.reason}.", *source.notes()])
