"""Segmenting one video into its overlay, its frames' files and its rows, a stretch at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from eagle_d2.media import Box, Photo, Window
from eagle_d2.media.camera import Camera
from eagle_d2.media.masks import open_ids
from eagle_d2.media.video import Video, VideoFrame, join_videos, writing_video

from ..areas import Areas
from ..layout import PREVIEWS, VIDEO, Destination
from ..outputs import Legend, PhotoResult, Result, pictures
from ..overlap import Behind, ahead
from ..pipeline import Piece
from ..predictor import Predictor
from ..record import Entry
from ..request import Request
from ..trust import Trust
from .frames import Key, MaskedFrame, Watcher
from .motion import with_motion
from .progress import Progress, Stretch
from .steady import Steadier

_STRETCH_FRAMES = 150  # at least; a stopped job writes no more than these again
_QUEUED_FRAMES = 8  # by which reading may be ahead of the network, and writing behind it

Write = Callable[[Result, Sequence[str], int], None]  # those kinds of output, for that frame
Counted = Callable[[Iterable[Any], str, int], Iterable[Any]]  # a progress bar's unit and total


@dataclass
class VideoJob:
    """Fills in the entry. The watchers are called in one thread, for every frame in its order.

    They need all frames, so with any of them a job that goes on spares only the network's work.
    """

    predictor: Predictor
    request: Request
    legend: Legend
    entry: Entry
    to: Destination
    progress_folder: Path
    kinds: list[str]  # of output, that are missing
    watchers: Sequence[Watcher] = ()

    def __post_init__(self) -> None:
        self._video = Video(self.to.shot.path)
        self._progress = Progress(self.progress_folder)
        self._progress.take_up(self._is_of_use)

    @property
    def goes_on(self) -> bool:
        """Whether it keeps files that an earlier job wrote for its first frames."""
        return bool(self._progress.stretches)

    def run(self, write: Write, trust: Trust, counted: Counted) -> None:
        video, progress, span = self._video, self._progress, self.request.span
        self._write, self._trust = write, trust
        if self.goes_on:
            trust.add(np.array(progress.stretches[-1].counts))
        done = progress.last_number  # a key frame, from which the next frames get their masks
        with ahead(with_motion(video.frames(span, done)), _QUEUED_FRAMES) as moving:
            steadier = Steadier(self.predictor, self.request.single_frames, progress)
            if self._needs_network():
                masked = steadier.masked(moving)
            else:
                masked = (self._without_masks(one.frame) for one in moving)
            written = sum(len(stretch.pixels) for stretch in progress.stretches)
            left = max(video.count_of(span) - written, 0)
            frames = iter(counted((one for one in masked if one.number > done), "frame", left))
            for first in frames:
                self._write_stretch(first, frames)
        self._finish()

    def _is_of_use(self, stretch: Stretch) -> bool:
        kinds = filter(self.to.has_frames, self.kinds)
        files = itertools.starmap(self.to.path, itertools.product(kinds, stretch.numbers))
        return not self.watchers and stretch.kinds == self.kinds and all(map(Path.exists, files))

    def _needs_network(self) -> bool:
        if self.entry.is_outdated or self.watchers or "confidence" in self.kinds:
            return True
        return not all(self._ids_path(row[0]) for row in self.entry.pixels)

    def _without_masks(self, frame: VideoFrame) -> MaskedFrame:
        """For a frame whose ids will be read."""
        nothing = np.zeros(0, np.uint8)
        self._trust.add(None)
        key = Key(nothing, np.zeros_like(self._trust.counts))
        return MaskedFrame(frame.image, float(frame.seconds), frame.number, nothing, nothing, key)

    def _ids_path(self, number: int) -> Path | None:
        """A finished file's further outputs follow its ids, with any corrections of the user's."""
        path = self.to.path("ids", number)
        return None if self.entry.is_outdated or not path.exists() else path

    def _write_stretch(self, first: MaskedFrame, following: Iterator[MaskedFrame]) -> None:
        progress, before = self._progress, self._progress.last_number
        size = progress.stretches[0].size if progress.stretches else [*first.image.shape[:2]]
        stretch = Stretch(self.kinds, size)
        with self._overlay(size) as add_to_overlay, Behind(True, _QUEUED_FRAMES) as behind:
            for count, frame in enumerate(itertools.chain([first], following), 1):
                behind.call(self._write_frame, frame, stretch, add_to_overlay)
                if count >= _STRETCH_FRAMES and frame.is_key:
                    break
        stretch.counts = self._trust.counts.tolist()
        progress.add(stretch)
        if not self.watchers:
            progress.drop_keys([before, *stretch.numbers[:-1]])

    def _overlay(self, size: list[int]) -> AbstractContextManager[Callable[..., None] | None]:
        if VIDEO not in self.kinds:
            return nullcontext()
        path = self._progress.overlay(len(self._progress.stretches))
        return writing_video(path, self._video.rate / self.request.span.every, (size[0], size[1]))

    def _write_frame(
        self, frame: MaskedFrame, stretch: Stretch, add_to_overlay: Callable[..., None] | None
    ) -> None:
        to, number, class_count = self.to, frame.number, len(self.legend.classes)
        photo = Photo(Window(frame.image), str(to.shot.path), Camera())
        is_first = not (stretch.pixels or self._progress.stretches)
        if not stretch.pixels:
            stretch.scale = self.predictor.scale_of(photo).described(photo)
        if path := self._ids_path(number):
            with open_ids(path, photo.size, class_count) as read:
                frame.ids = read(Box.of(photo.size))

        kinds = [k for k in self.kinds if to.has_frames(k) or (is_first and k in PREVIEWS)]
        kinds = [kind for kind in kinds if not to.path(kind, number).exists()]
        result = PhotoResult(photo, self.legend, "confidence" in kinds, to.picture_stem(number))
        confidence = frame.confidence if result.with_confidence else None
        result.add(piece := Piece(Box.of(photo.size), frame.ids, confidence))
        self._write(result, kinds, number)

        areas = Areas(photo, class_count)
        areas.add(piece)
        stretch.pixels += areas.pixel_rows(number)
        stretch.seconds.append(frame.seconds)
        self._trust.add(frame.key.counts)
        if add_to_overlay is not None:
            seconds = Fraction(frame.seconds - stretch.seconds[0])
            add_to_overlay(VideoFrame(pictures.overlay(result), seconds))
        for watch in self.watchers:
            watch(frame)

    def _finish(self) -> None:
        entry, stretches = self.entry, self._progress.stretches
        if VIDEO in self.kinds:
            starts = {
                self._progress.overlay(index): stretch.seconds[0] - stretches[0].seconds[0]
                for index, stretch in enumerate(stretches)
            }
            join_videos(starts, self.to.path(VIDEO))
        entry.scale = stretches[0].scale
        entry.pixels = [row for stretch in stretches for row in stretch.pixels]
        entry.seconds = [round(time, 4) for stretch in stretches for time in stretch.seconds]
        if damage := self._video.damage:
            entry.damage = f"{damage}. Its {len(entry.pixels)} frames that decode are segmented."
