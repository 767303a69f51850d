"""From a video's masks to its objects with their numbers."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from eagle_d2.media import Photo, Window
from eagle_d2.media.camera import Camera
from eagle_d2.storage import atomic_path

from ..predictor import Predictor
from ..video import MaskedFrame, Watcher
from .camera import camera_motion
from .finding import objects_in
from .found import TrackedFrame
from .listing import row, writing_list
from .tracking import Tracker


class Follower:
    """Of one video. Frames come back a moment after they were added, and the last at `finish`."""

    def __init__(self, predictor: Predictor, names: Mapping[int, str]) -> None:
        self._predictor, self._names = predictor, names
        self._tracker = Tracker()

    def add(self, frame: MaskedFrame) -> list[TrackedFrame]:
        photo = Photo(Window(frame.image), "A frame", Camera())
        zoom = self._predictor.scale_of(photo).factor(photo.size)
        objects = objects_in(frame.ids, frame.confidence, self._names, zoom)
        found = TrackedFrame(frame.number, frame.seconds, objects)
        return self._tracker.add(found, frame.image, camera_motion(frame.flow, frame.image))

    def finish(self) -> list[TrackedFrame]:
        return self._tracker.finish()


@contextmanager
def listing_tracks(path: Path, predictor: Predictor, names: Mapping[int, str]) -> Iterator[Watcher]:
    """Writes the objects of the frames that the watcher is given. The list appears once whole."""
    follower = Follower(predictor, names)
    with atomic_path(path) as partial, writing_list(partial, names.values()) as add:

        def write(frames: Iterable[TrackedFrame]) -> None:
            for number, seconds, objects in frames:
                for found in objects:
                    add(row(found, number, round(seconds, 4)))

        yield lambda frame: write(follower.add(frame))
        write(follower.finish())
