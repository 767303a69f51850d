"""Objects from Python: the same as `--save objects` lists."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from eagle_d2.media import Source, open_source

from ..predictor import ImageLike, Predictor
from .choice import counted_classes
from .found import Found, TrackedFrame
from .placing import placed


def find_objects(
    predictor: Predictor, image: ImageLike, classes: Sequence[str] | None = None
) -> list[Found]:
    """In a photo or a map. By default, those of every class that does not cover the ground."""
    from .finding import objects_in  # SciPy takes a moment to load

    if isinstance(image, str | os.PathLike):
        with open_source(Path(image)) as source:
            return find_objects(predictor, source, classes)
    names = counted_classes(predictor.classes, classes)
    ids, confidence, _ = predictor.predict(image)
    zoom = predictor.scale_of(image).factor((ids.shape[0], ids.shape[1]))
    objects = objects_in(ids, confidence, names, zoom)
    return [placed(found, image) for found in objects] if isinstance(image, Source) else objects


def track_objects(
    predictor: Predictor, video: str | os.PathLike[str], classes: Sequence[str] | None = None
) -> Iterator[TrackedFrame]:
    """Each frame of a video file, with its objects. One object has one `track` throughout."""
    from eagle_d2.media.video import Video  # FFmpeg takes a moment to load

    from ..video.motion import with_motion
    from ..video.steady import Steadier
    from .following import Follower

    follower = Follower(predictor, counted_classes(predictor.classes, classes))
    for frame in Steadier(predictor).masked(with_motion(Video(Path(video)))):
        yield from follower.add(frame)
    yield from follower.finish()
