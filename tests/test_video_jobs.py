"""Choosing a video's frames, their times in the tables, and going on after a stop."""

import sqlite3
from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest

from eagle_d2.media.video import Video
from eagle_d2.runtime.outputs import pictures
from eagle_d2.runtime.video import job

from .helpers import COLOURS, IMAGE, LABELS, SAMPLES, blocks, pixels, rows, save, write_video
from .test_output_folders import contents, failing_at


@pytest.fixture
def pan(tmp_path, monkeypatch):
    """Forty frames in four seconds, and stretches of about ten."""
    monkeypatch.setattr(job, "_STRETCH_FRAMES", 10)
    scene = COLOURS[blocks(0, 3, 48, 112)]
    return write_video(tmp_path / "v.mp4", [scene[:, n : n + 64] for n in range(40)], 10)


def test_chosen_frames_keep_their_numbers_and_times(predict, pan, tmp_path):
    photo = save(tmp_path / "a.png", IMAGE)
    span = ["--start", "0:00.7", "--end", "3.7", "--every", 2]
    assert predict(photo) == predict(photo, pan, *span, "--save", "ids") == 0
    header, still, *frames = rows(tmp_path / "out")
    assert header[5:] == ["seconds"] and still[2:] == [*map(str, np.bincount(LABELS.ravel())), ""]
    numbers = range(7, 37, 2)
    assert [(int(row[1]), float(row[5])) for row in frames] == [(n, n / 10) for n in numbers]
    assert sorted(int(path.stem) for path in (tmp_path / "out/ids/v").iterdir()) == [*numbers]
    truth = blocks(0, 3, 48, 112)[:, 21:85]
    assert (pixels(tmp_path / "out/ids/v/000021.png") == truth).mean() > 0.97
    overlay = Video(tmp_path / "out/v.mp4")
    assert [frame.seconds for frame in overlay] == [Fraction(n, 5) for n in range(15)]
    assert overlay.rate == 5 and not overlay.damage


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--start", 9], "v.mp4: has no frame from 9 s to its end"),
        (["--start", 2, "--end", 1], "--end must be later than 2 s"),
        (["--every", 0], "--every must be 1 or more"),
    ],
)
def test_a_span_without_frames_is_refused(predict, pan, capsys, flags, message):
    assert predict(pan, *flags) == 1 and message in capsys.readouterr().err


@pytest.mark.parametrize("flags", [["--end", 0.2], ["--end", 0.3, "--single-frames"]])
def test_other_frames_need_overwrite(predict, pan, capsys, flags):
    assert predict(pan, "--end", 0.3) == 0
    assert predict(pan, *flags) == 1 and "another --start" in capsys.readouterr().err
    assert predict(pan, *flags, "--overwrite") == 0


@pytest.mark.parametrize(("then", "drawn"), [("ids", 19), ("colour", 40)])
def test_a_stopped_video_keeps_its_stretches(predict, pan, tmp_path, monkeypatch, then, drawn):
    assert predict(pan, "--save", then, output="whole") == 0
    with monkeypatch.context() as patch:
        failing_at(patch, pictures, "overlay", 27, KeyboardInterrupt)
        assert predict(pan, "--save", "ids") == 130
    calls, overlay = [], pictures.overlay
    monkeypatch.setattr(pictures, "overlay", lambda result: calls.append(1) or overlay(result))
    assert predict(pan, "--save", then) == 0 and len(calls) == drawn
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_later_outputs_follow_corrected_frames(predict, pan, tmp_path, network_passes):
    assert predict(pan, "--end", 0.3, "--save", "ids") == 0
    trust = rows(tmp_path / "out", "trust.csv")
    save(tmp_path / "out/ids/v/000001.png", 0 * LABELS + 1)
    network_passes.clear()
    assert predict(pan, "--end", 0.3, "--save", "colour") == 0 and not network_passes
    assert (pixels(tmp_path / "out/colour/v/000001.png") == (0, 128, 0)).all()
    assert rows(tmp_path / "out")[2][2:5] == ["0", str(LABELS.size), "0"]
    assert rows(tmp_path / "out", "trust.csv") == trust


def test_a_folder_of_format_2_goes_on(predict, tmp_path):
    """Its job finished one video, and the first frame of another."""
    (tmp_path / "out/.predict").mkdir(parents=True)
    with closing(sqlite3.connect(tmp_path / "out/.predict/record.sqlite")) as database:
        script = (SAMPLES / "record_2.sql").read_text()
        database.executescript(script.replace("FOLDER", tmp_path.as_posix()))
    video = write_video(tmp_path / "in/b.avi", [IMAGE] * 3, codec="ffv1")
    assert predict(video, model=SAMPLES / "release_2.safetensors") == 0
    assert [row[5] for row in rows(tmp_path / "out")[1:]] == ["", "", "", "0.0", "0.04", "0.08"]
