"""Segmenting one photo, map or video into its output files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from eagle_d2.errors import InputError
from eagle_d2.media import Box, Photo, Source, Window, open_source
from eagle_d2.media.camera import Camera
from eagle_d2.storage import atomic_path

from .areas import Areas, Row
from .layout import PREVIEWS, VIDEO, Destination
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
            self.entry.is_map = source.is_map
            regions = self.request.regions.on(source) if self.request.regions else []
            areas = Areas(source, len(self.legend.classes), regions)
            if source.is_map:
                self._map(source, areas, [region.box for region in regions])
            else:
                result = PhotoResult(source, self.legend)
                self._segment(result, areas)
                self._write(result, self.missing_kinds())
            self.entry.pixels, self.entry.square_metres = (
                areas.pixel_rows(),
                areas.square_metre_rows(),
            )

    def missing_kinds(self) -> list[str]:
        """A finished file's outputs are not written again, as the user may have corrected them."""
        kinds = self.request.kinds(self.to.shot, self.entry.is_map)
        return [kind for kind in kinds if not (self.entry.done and self.to.existing(kind))]

    def _map(self, source: Source, areas: Areas, boxes: Sequence[Box]) -> None:
        from .outputs.geotiff import MapResult, ViewedSource  # GDAL takes a moment to load

        extent = Box.of(source.size)
        if boxes:
            corners = np.array([*filter(None, map(extent.overlap, boxes))])
            extent = Box(*corners[:, :2].min(0).tolist(), *corners[:, 2:].max(0).tolist())
        with MapResult(
            ViewedSource(source, extent), self.legend, self.scratch / "ids.tif"
        ) as result:
            self._segment(result, areas, resumes_as="map")
            result.finish()
            self._write(result, self.missing_kinds())

    def _video(self) -> None:
        from eagle_d2.media.video import Video, writing_video  # FFmpeg takes a moment to load

        path, kinds = self.to.shot.path, self.missing_kinds()
        rows: list[Row] = []
        if self.request.area:
            raise InputError(f"{path}: is not georeferenced, so --area cannot lie on it.")
        video = Video(path)
        with writing_video(self.to.path(VIDEO), video.rate) as write:
            for frame in tqdm(
                video, path.name, video.frame_count, False, unit="frame", disable=None
            ):
                result = PhotoResult(Photo(Window(frame.image), str(path), Camera()), self.legend)
                areas = Areas(result.source, len(self.legend.classes))
                self._segment(result, areas, resumes_as=frame.number)
                write(frame._replace(image=pictures.overlay(result)))
                own = [
                    kind
                    for kind in kinds
                    if self.to.has_frames(kind) or (kind in PREVIEWS and not rows)
                ]
                self._write(result, own, frame.number)
                rows += areas.pixel_rows(frame.number)
        self.entry.pixels = rows
        if video.damage:
            self.entry.problem = (
                f"{video.damage}. Its {len(rows)} frames that decode are segmented."
            )

    def _segment(self, result: Result, areas: Areas, resumes_as: object = None) -> None:
        """With `resumes_as`, parts are kept under that key, and those kept earlier are not run."""
        source, record, entry = result.source, self.record, self.entry
        scale = self.predictor.scale_of(source)
        entry.scale = _described(source, scale)
        segmentation = self.predictor.segmentation(source, scale)
        parts: Iterable[Box] = list(segmentation.parts())
        if source.is_map:
            tqdm.write(f"{entry.shown}: {entry.scale}")
            parts = tqdm(parts, self.to.shot.path.name, leave=False, unit="part", disable=None)
        for part in parts:
            kept = None if resumes_as is None else record.part(entry, [resumes_as, *part])
            if kept is not None:
                result.restore(restored := Piece(part, kept.reshape(part.size)))
                areas.add(restored)
            elif (piece := segmentation.piece(part, areas.wanted(part))) is not None:
                if resumes_as is not None:
                    record.keep_part(entry, [resumes_as, *part], piece.ids)
                result.add(piece)
                areas.add(piece)

    def _write(self, result: Result, kinds: Sequence[str], frame: int = 0) -> None:
        for kind in kinds:
            with atomic_path(self.to.path(kind, frame)) as partial:
                OUTPUTS[kind].write(result, partial)


def _described(source: Source, scale: Scale) -> str:
    factor = (Box.of(scale.size).area / Box.of(source.size).area) ** 0.5
    return f"Scale {factor:.3g}, {scale.reason}."
