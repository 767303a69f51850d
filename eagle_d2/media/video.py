"""Reading and writing video files, a frame at a time."""

import heapq
import itertools
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import av.logging
import cv2
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.frame import PictureType

from eagle_d2.errors import InputError
from eagle_d2.spacing import evenly_spaced
from eagle_d2.storage import atomic_path

from .box import Size
from .source import check_size
from .span import WHOLE, Span

# By content, FFmpeg would also take a playlist, and open the files and addresses that it names.
_CONTAINERS = "mov,avi,matroska,mpegts,mpeg,mpegvideo,asf"
_TIME_BASE = Fraction(1, 600_000)  # holds the frame times of all usual rates exactly
_OVERLAY_MARK = "Masks drawn by eagle_d2"
# The next preset takes 1.7 times as long, for a file of half the size.
_ENCODING = {"preset": "ultrafast", "crf": "23"}
_REORDERED_FRAMES = 8  # the farthest that a codec moves a frame from its place
_TS_PACKETS = (188, 192)  # bytes, which begin with a G; camcorders put four more before it
_MOST_FAILED_READS = 100  # in a row


logging.getLogger("libav").addHandler(logging.NullHandler())  # its lines name no file


class VideoFrame(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8 RGB, as displayed
    seconds: Fraction  # since the first frame
    number: int = 0  # frames that were lost to damage count too


_Timed = tuple[av.VideoFrame, int]  # with its time in the stream's own units


class _Stored(NamedTuple):
    ticks: Any
    position: Any


class Video:
    """Gives all frames that decode. After the last, `damage` says what was wrong, if anything."""

    def __init__(self, path: Path) -> None:
        self.path, self.damage = path, ""
        with _opened(path) as file:
            stream = _main_stream(file, path)
            self._track = stream.index
            self.rate = _exact(stream.guessed_rate or stream.average_rate or 25)
            self.frame_count: int = stream.frames  # 0 if the container does not say
            self._pixel_aspect = stream.sample_aspect_ratio or 1
            self._time_base = _exact(stream.time_base or 0)

    def __iter__(self) -> Iterator[VideoFrame]:
        return self.frames()

    def frames(self, span: Span = WHOLE, least_number: int = 0) -> Iterator[VideoFrame]:
        """Those of the span. They keep the times and numbers that they have in the whole video."""
        count = 0
        for frame, seconds, number in self._timed():
            if float(seconds) >= span.end:
                break
            if float(seconds) >= span.start:
                if count % span.every == 0 and number >= least_number:
                    yield VideoFrame(self._displayed(frame), seconds, number)
                count += 1
        if not count:
            end = f"{span.end:g} s" if span.end < math.inf else "its end"
            raise InputError(f"{self.path}: has no frame from {span.start:g} s to {end}")

    def count_of(self, span: Span) -> int:
        """About how many frames the span has, or 0 if the container does not say."""
        frames = min(span.end * self.rate, self.frame_count) - span.start * self.rate
        return max(math.ceil(frames / span.every), 0)

    def _timed(self) -> Iterator[tuple[av.VideoFrame, Fraction, int]]:
        start, seconds, number = None, -1 / self.rate, -1
        for frame, ticks in _in_order(self._decode()):
            stamp = ticks * self._time_base
            if start is None:
                start = min(stamp, self._first_ticks * self._time_base) if self.damage else stamp
            # Some containers have no times, and joined clips start theirs again.
            seconds = stamp - start if stamp - start > seconds else seconds + 1 / self.rate
            number = max(number + 1, round(seconds * self.rate) if self.damage else 0)
            yield frame, seconds, number

    def sample(self, count: int) -> Iterator[np.ndarray]:
        """At most `count` evenly spaced frames."""
        with _opened(self.path) as file:
            total = sum(1 for _ in self._packets(file))
        wanted = set(evenly_spaced(range(total), count))
        frames = enumerate(self._decode())
        return (self._displayed(frame) for index, (frame, _) in frames if index in wanted)

    def _decode(self) -> Iterator[_Timed]:
        self.damage, found = "", False
        with _opened(self.path) as file:
            stream: Any = file.streams[self._track]
            self._first_ticks: int = stream.start_time or 0
            clock = _AviClock(stream, self.rate) if file.format.name == "avi" else None
            for packet in itertools.chain(self._packets(file), [None]):
                if clock is not None and packet is not None and not clock.stamp(packet):
                    self._note("a part of it is missing")
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError as error:
                    self._note(str(error.strerror))
                    continue
                for frame in frames:
                    check_size(self.path, frame.height, frame.width)
                    if frame.is_corrupt:
                        self._note("some frames decode with errors")
                    found = True
                    yield frame, clock.shown_at(frame) if clock else frame.pts or 0
        if not found:
            raise InputError(f"{self.path}: the video has no frames that decode")

    def _packets(self, file: InputContainer) -> Iterator[av.Packet]:
        stream = file.streams[self._track]
        packets, failures, count = file.demux(stream), 0, 0
        last: Any = None
        is_transport, flagged = file.format.name == "mpegts", -math.inf
        while failures < _MOST_FAILED_READS:
            try:
                with self._noting_complaints(file.format.name):
                    packet = next(packets, None)
            except av.FFmpegError as error:
                self._note(str(error.strerror))
                packets, failures = file.demux(stream), failures + 1
                continue
            if packet is None:
                break
            flagged = count if packet.is_corrupt else flagged
            if (
                self._skips(last, packet, count - flagged < 3)
                if is_transport
                else packet.is_corrupt
            ):
                self._note("a part of it is missing")
            if packet.size:
                failures, count, last = 0, count + 1, _Stored(packet.dts, packet.pos)
                yield packet
        # An MP4's index is all that will be played. An AVI's header counts empty frames too.
        if file.format.name == "avi":
            lacking = stream.frames - ((last and last.ticks) or 0) - 1 >= 1 / (
                self.rate * self._time_base
            )
        else:
            lacking = "mov" in file.format.name and count < len(stream.index_entries)
        if is_transport:
            lacking = all((file.size or 0) % length for length in _TS_PACKETS)
        if lacking:
            self._note("it is cut short")

    def _skips(self, last: _Stored | None, packet: Any, flagged: bool) -> bool:
        """Whether a transport stream has lost frames, and not merely changed its rate.

        Its own check flags joined clips too, and misses one hole in sixteen.
        """
        if last is None or None in (*last, packet.dts, packet.pos):
            return False
        if (packet.dts - last.ticks) * self._time_base * self.rate <= 1.5:
            return False
        with self.path.open("rb") as file:
            file.seek(last.position)
            between = file.read(min(max(packet.pos - last.position, 0), 2**24))
        return flagged or all(between[n - 188 :: n].strip(b"G") for n in _TS_PACKETS)

    @contextmanager
    def _noting_complaints(self, container: str) -> Iterator[None]:
        """A container's reader steps over a hole, and tells only its log."""
        level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture() as log:
                yield
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips)
        for _, speaker, message in log:
            if speaker == container:
                self._note(message.strip())

    def _note(self, cause: str) -> None:
        self.damage = self.damage or f"{self.path}: is damaged ({cause})"

    def _displayed(self, frame: Any) -> np.ndarray:
        image = frame.to_ndarray(format="rgb24")
        if self._pixel_aspect != 1:
            size = (max(round(frame.width * self._pixel_aspect), 1), frame.height)
            check_size(self.path, size[1], size[0])
            image = cv2.resize(image, size)
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            # A pixel at (x, y) is shown at (a x + c y, b x + d y).
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
            image, across, down = (
                (image, a, d) if abs(a) >= abs(b) else (image.swapaxes(0, 1), c, b)
            )
            image = image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        return np.ascontiguousarray(image)


def _exact(ratio: av.AVRational | int) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)


def _in_order(frames: Iterator[_Timed]) -> Iterator[_Timed]:
    """After a hole, a decoder may give a frame ahead of those that it still held."""
    held, shown = next(frames), -math.inf
    for frame in frames:
        if not shown < frame[1] < held[1]:
            frame, held = held, frame
        shown = frame[1]
        yield frame
    yield held


class _AviClock:
    """AVI stores no display times, and FFmpeg's guesses are out of order and blind to holes."""

    def __init__(self, stream: Any, rate: Fraction) -> None:
        # An entry points at a chunk's header, which takes eight bytes.
        entries = (entry for entry in stream.index_entries if entry.size)
        self._index = {entry.pos + 8: (n, entry.timestamp) for n, entry in enumerate(entries)}
        self._reach = _REORDERED_FRAMES / (rate * stream.time_base)
        self._waiting: list[int] = []
        self._count = 0

    def stamp(self, packet: Any) -> bool:
        """Gives it its place in the stored order, and says whether it follows the last."""
        place, packet.pts = self._index.get(packet.pos, (self._count, packet.dts or 0))
        heapq.heappush(self._waiting, packet.pts)
        follows, self._count = place <= self._count, place + 1
        return follows

    def shown_at(self, frame: av.VideoFrame) -> int:
        stored = frame.pts or 0
        # Only a B-frame is shown before its place. Earlier times are those of lost frames.
        earliest = stored - (self._reach if frame.pict_type == PictureType.B else 0)
        while self._waiting:
            if (ticks := heapq.heappop(self._waiting)) >= earliest:
                return ticks
        return stored


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    options = {"format_whitelist": _CONTAINERS}
    try:
        with av.open(str(path.absolute()), container_options=options) as file:
            yield file
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be read as a video ({error.strerror})") from error


def _main_stream(file: InputContainer, path: Path) -> av.VideoStream:
    """The largest that moves. The first may be a thumbnail."""
    streams = [stream for stream in file.streams.video if stream.cctx]
    if not streams:
        raise InputError(f"{path}: holds no video")
    early = itertools.islice(file.demux(*streams), 20 * len(streams) if len(streams) > 1 else 0)
    packets = Counter(packet.stream_index for packet in early if packet.size)
    return max(streams, key=lambda one: (packets[one.index] > 1, one.cctx.width * one.cctx.height))


def is_overlay(path: Path) -> bool:
    """Whether `writing_video` wrote it."""
    try:
        with _opened(path) as file:
            return file.metadata.get("comment") == _OVERLAY_MARK
    except InputError:
        return False


@contextmanager
def _new_overlay(path: Path) -> Iterator[OutputContainer]:
    """The file appears only once it is whole."""
    with atomic_path(path) as partial, av.open(str(partial.absolute()), "w") as file:
        file.metadata["comment"] = _OVERLAY_MARK
        yield file


@contextmanager
def writing_video(
    path: Path, rate: Fraction, size: Size | None = None
) -> Iterator[Callable[[VideoFrame], None]]:
    """H.264 in MP4. All frames get that size, or the first one's."""
    with _new_overlay(path) as file:
        stream = file.add_stream("h264", rate, _ENCODING)
        assert isinstance(stream, av.VideoStream)
        codec = stream.cctx
        stream.time_base = codec.time_base = _TIME_BASE
        codec.colorspace = 6  # BT.601, as converted; players would assume BT.709

        def write(frame: VideoFrame) -> None:
            if not codec.is_open:
                codec.height, codec.width = size or frame.image.shape[:2]
                # Every player takes halved colour resolution, but that needs even sizes.
                codec.pix_fmt = "yuv444p" if codec.height % 2 or codec.width % 2 else "yuv420p"
            picture = _picture(frame.image, codec)
            picture.pts, picture.time_base = round(frame.seconds / _TIME_BASE), _TIME_BASE
            file.mux(stream.encode(picture))

        yield write
        file.mux(stream.encode())


def _picture(image: np.ndarray, codec: av.VideoCodecContext) -> av.VideoFrame:
    if codec.pix_fmt == "yuv420p" and image.shape[:2] == (codec.height, codec.width):
        # FFmpeg's own conversion takes longer than the encoding.
        planes: Any = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
        return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
    return av.VideoFrame.from_ndarray(image, "rgb24")


def join_videos(starts: Mapping[Path, float], path: Path) -> None:
    """Copies files of `writing_video`, of one size, into one. Each starts at its seconds."""
    with _new_overlay(path) as joined:
        stream = None
        for part, seconds in starts.items():
            with _opened(part) as file:
                if stream is None:
                    stream = joined.add_stream_from_template(file.streams.video[0])
                    stream.time_base = _TIME_BASE
                for packet in file.demux():
                    if packet.pts is not None and packet.dts is not None:
                        shift = round(seconds / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        joined.mux(packet)
