"""Videos are segmented as a player shows them, and all that decodes of a damaged one."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eagle_d2.errors import InputError
from eagle_d2.media.video import Video

from .helpers import COLOURS, IMAGE, LABELS, noise, pixels, rows, write_video


@pytest.mark.parametrize(
    ("name", "rate", "size"),
    [("v.MP4", Fraction(30000, 1001), (48, 64)), ("v.avi", 12, (47, 63)), ("v.ts", 25, (48, 64))],
)
def test_a_video_keeps_its_order_size_and_rate(predict, tmp_path, name, rate, size):
    order = [0, 1, 2, 2, 0, 1, 0]
    frames = [COLOURS[np.full(size, index)] for index in order]
    assert predict(write_video(tmp_path / name, frames, rate), "--video-frames") == 0
    with av.open(tmp_path / "out/v.mp4") as file:
        assert file.streams.video[0].average_rate == rate
        shown = np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
    palette = np.array([(128, 64, 128), (0, 128, 0), (0, 0, 0)])
    assert shown.shape == (7, *size, 3)
    assert np.abs(shown.mean((1, 2)) - (0.55 * COLOURS + 0.45 * palette)[order]).max() < 8
    assert [pixels(tmp_path / f"out/ids/v/{n:06d}.png")[9, 9] for n in range(7)] == order
    assert [np.argmax(list(map(int, row[2:5]))) for row in rows(tmp_path / "out")[1:]] == order


def test_a_playlist_is_not_followed(tmp_path):
    write_video(tmp_path / "private.mp4", [IMAGE] * 2)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(InputError, match="cannot be read as a video"):
        Video(tmp_path / "list.mp4")


def assert_shows_the_image(path):
    frames = [frame.image for frame in Video(path)]
    assert len(frames) == 3 and frames[0].shape == IMAGE.shape
    assert_array_equal(frames[0].argmax(2)[8::16, 8::16], LABELS[::16, ::16])


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((0, 1, -1, 0), np.rot90(IMAGE)),  # a phone that is held upright
        ((0, -1, 1, 0), np.rot90(IMAGE, -1)),
        ((-1, 0, 0, -1), np.rot90(IMAGE, 2)),
        ((-1, 0, 0, 1), IMAGE[:, ::-1]),
        ((1, 0, 0, -1), IMAGE[::-1]),
        ((0, 1, 1, 0), IMAGE.swapaxes(0, 1)),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple) else "",
)
def test_the_display_matrix_turns_and_mirrors(tmp_path, matrix, stored):
    video = write_video(tmp_path / "v.mp4", [stored] * 3)
    identity, given = (
        struct.pack(">9i", *(n << 16 for n in (a, b, 0, c, d, 0, 0, 0)), 1 << 30)
        for a, b, c, d in ((1, 0, 0, 1), matrix)
    )
    video.write_bytes(given.join(video.read_bytes().rsplit(identity, 1)))  # the track's matrix
    assert_shows_the_image(video)


def test_anamorphic_pixels_are_made_square(tmp_path):
    squeezed, options = [IMAGE[:, ::2]] * 3, {"x264-params": "sar=2/1"}
    assert_shows_the_image(write_video(tmp_path / "v.mp4", squeezed, options=options))


def test_a_thumbnail_track_is_passed_over(tmp_path):
    with av.open(tmp_path / "v.mkv", "w") as file:
        tracks = [
            (file.add_stream("h264", 25), frames) for frames in ([noise(0, 96, 96)], [IMAGE] * 3)
        ]
        for stream, frames in tracks:
            stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        for stream, frames in tracks:
            for frame in frames:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame.astype(np.uint8), "rgb24")))
            file.mux(stream.encode())
    assert_shows_the_image(tmp_path / "v.mkv")


def test_hd_colours_are_converted_by_their_own_matrix(tmp_path):
    # Rec. 709's luma and colour differences of (200, 40, 40), in video range.
    luma = 0.2126 * 200 + 0.7874 * 40
    values = (
        16 + luma * 219 / 255,
        *(128 + 224 / 255 * (c - luma) / k for c, k in ((40, 1.8556), (200, 1.5748))),
    )
    planes = np.tile(np.uint8(np.round(values))[:, None, None], (1, 48, 64))
    with av.open(tmp_path / "v.mp4", "w") as file:
        stream = file.add_stream("h264", 25, {"x264-params": "colormatrix=bt709"})
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = 48, 64, "yuv444p"
        file.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv444p")), *stream.encode()])
    (frame,) = Video(tmp_path / "v.mp4")
    assert np.abs(frame.image - COLOURS[0]).max() <= 3


def numbered(path, codec):
    """Forty frames, each of which shows its number in its top rows."""
    frames = [noise(number, 64, 64) for number in range(40)]
    for number, frame in enumerate(frames):
        frame[:16] = 6 * number
    options = {"g": "4"} | ({"x264-params": "b-adapt=0:bframes=2"} if codec == "h264" else {})
    return write_video(path, frames, 10, codec, options)


CONTAINERS = [("webm", "vp9"), ("mkv", "h264"), ("mts", "h264"), ("avi", "h264"), ("mp4", "h264")]


@pytest.mark.parametrize(("container", "codec"), [*CONTAINERS, ("mov", "h264")])
def test_a_sound_video_is_not_called_damaged(tmp_path, container, codec):
    video = Video(numbered(tmp_path / f"v.{container}", codec))
    shown = [(round(frame.image[:8].mean() / 6), frame.number, frame.seconds) for frame in video]
    assert shown == [(n, n, Fraction(n, 10)) for n in range(40)] and not video.damage


@pytest.mark.parametrize(("container", "codec"), CONTAINERS)
@pytest.mark.parametrize("damage", ["hole", "cut"])
def test_all_that_decodes_keeps_its_time(predict, tmp_path, capsys, container, codec, damage):
    path = numbered(tmp_path / f"v.{container}", codec)
    whole = path.read_bytes()
    start, end = int(0.3 * len(whole)), int(0.4 * len(whole))
    path.write_bytes(
        whole[: 2 * start] if damage == "cut" else whole[:start] + bytes(end - start) + whole[end:]
    )
    assert predict(path) == 1
    message = capsys.readouterr().err
    if (container, damage) == ("mp4", "cut"):  # its index is at the end
        assert "v.mp4: cannot be read as a video" in message
        return
    assert f"v.{container}: is damaged" in message and predict(path) == 1
    frames = list(Video(path))
    assert (20 if damage == "cut" else 28) <= len(frames) < 40
    right = [frame.seconds == Fraction(round(frame.image[:8].mean() / 6), 10) for frame in frames]
    assert all(right[:8]) and (damage == "cut" or all(right[-16:]))
    assert [int(row[1]) for row in rows(tmp_path / "out")[1:]] == [10 * f.seconds for f in frames]
    assert [f.seconds for f in Video(tmp_path / "out/v.mp4")] == [f.seconds for f in frames]


def test_an_mpeg_program_stream_is_read(tmp_path):
    with av.open(tmp_path / "v.mpg", "w") as file:
        stream = file.add_stream("mpeg2video", 25, height=48, width=64)
        for _ in range(3):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(IMAGE, "rgb24")))
        file.mux(stream.encode())
    assert_shows_the_image(tmp_path / "v.mpg")


@pytest.mark.parametrize("container", ["ts", "m2ts", "mkv", "mp4"])
def test_a_pause_is_no_damage(tmp_path, container):
    numbers = [*range(10), *range(30, 40)]
    with av.open(path := tmp_path / f"v.{container}", "w") as file:
        stream = file.add_stream("h264", 10, {"bf": "0"}, height=64, width=64)
        for number in numbers:
            frame = av.VideoFrame.from_ndarray(noise(number, 64, 64).astype(np.uint8), "rgb24")
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    video = Video(path)
    assert [10 * frame.seconds for frame in video] == numbers and not video.damage


def test_joined_clips_are_no_damage(tmp_path):
    path = numbered(tmp_path / "v.ts", "h264")
    path.write_bytes(2 * path.read_bytes())
    video = Video(path)
    assert [10 * frame.seconds for frame in video] == [*range(80)] and not video.damage


def test_what_is_asked_for_by_name_is_written_for_each_frame(predict, tmp_path):
    video = write_video(tmp_path / "v.mp4", [IMAGE] * 3)
    assert predict(video) == 0 and not (tmp_path / "out/ids").exists()
    assert predict(video, "--save", "ids") == 0 and not (tmp_path / "out/colour").exists()
    for number in range(3):
        ids = pixels(tmp_path / f"out/ids/v/{number:06d}.png")
        assert_array_equal(ids[8::16, 8::16], LABELS[::16, ::16])


def test_a_tag_that_is_not_utf8_is_passed_over(tmp_path):
    video = write_video(tmp_path / "v.mp4", [IMAGE] * 3)
    video.write_bytes(video.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert_shows_the_image(video)
