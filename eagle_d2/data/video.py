"""Reading and writing video files, a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from eagle_d2.errors import InputError
from eagle_d2.storage import atomic_path

from .images import check_size
from .spacing import evenly_spaced

VIDEO_EXTENSIONS = frozenset(
    {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv"}
)
# By content, FFmpeg would also take a playlist, and open the files and addresses that it names.
_CONTAINERS = "mov,avi,matroska,mpegts,mpeg,mpegvideo,asf"
_TIME_BASE = Fraction(1, 600_000)  # holds the frame times of all usual rates exactly


class VideoFrame(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8 RGB, as displayed
    seconds: Fraction  # since the first frame


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            stream = file.streams.video[0]
            self.rate: Fraction = stream.guessed_rate or stream.average_rate or Fraction(25)
            self.frame_count: int = stream.frames  # 0 if the container does not say
            # AVI stores no display times, and FFmpeg guesses them out of order.
            self._time_base = Fraction(0 if file.format.name == "avi" else stream.time_base or 0)

    def __iter__(self) -> Iterator[VideoFrame]:
        start, seconds = None, -1 / self.rate
        for frame in self._decode():
            stamp = (frame.pts or 0) * self._time_base
            start = stamp if start is None else start
            # Some containers have no times, and joined clips start theirs again.
            seconds = stamp - start if stamp - start > seconds else seconds + 1 / self.rate
            yield VideoFrame(_displayed(frame), seconds)

    def sample(self, count: int) -> Iterator[np.ndarray]:
        """At most `count` evenly spaced frames."""
        with self._open() as file:
            total = sum(packet.size > 0 for packet in file.demux(video=0))
        wanted = set(evenly_spaced(range(total), count))
        return (_displayed(frame) for index, frame in enumerate(self._decode()) if index in wanted)

    def _decode(self) -> Iterator[av.VideoFrame]:
        frame = None
        with self._open() as file:
            for frame in file.decode(video=0):
                check_size(self.path, frame.height, frame.width)
                yield frame
        if frame is None:
            raise InputError(f"{self.path}: the video has no frames")

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        options = {"format_whitelist": _CONTAINERS}
        try:
            with av.open(
                str(self.path.absolute()), options=options, metadata_errors="ignore"
            ) as file:
                if not file.streams.video:
                    raise InputError(f"{self.path}: holds no video")
                yield file
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path}: cannot be read as a video ({error.strerror})"
            ) from error


def _displayed(frame: av.VideoFrame) -> np.ndarray:
    image = frame.to_ndarray(format="rgb24")
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


@contextmanager
def writing_video(path: Path, rate: Fraction) -> Iterator[Callable[[VideoFrame], None]]:
    """H.264 in MP4. The file appears only once it is whole."""
    with atomic_path(path) as partial, av.open(str(partial.absolute()), "w") as file:
        stream = file.add_stream("h264", rate, {"preset": "veryfast", "crf": "20"})
        assert isinstance(stream, av.VideoStream)
        stream.time_base = stream.codec_context.time_base = _TIME_BASE
        stream.codec_context.colorspace = 6  # BT.601, as converted; players would assume BT.709

        def write(frame: VideoFrame) -> None:
            if not stream.codec_context.is_open:
                stream.height, stream.width = frame.image.shape[:2]
                # Every player takes halved colour resolution, but that needs even sizes.
                stream.pix_fmt = "yuv444p" if stream.height % 2 or stream.width % 2 else "yuv420p"
            picture = av.VideoFrame.from_ndarray(frame.image, "rgb24")
            picture.pts, picture.time_base = round(frame.seconds / _TIME_BASE), _TIME_BASE
            file.mux(stream.encode(picture))

        yield write
        file.mux(stream.encode())
