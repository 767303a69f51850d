"""`eagle-d2 predict` and `Predictor`, with a model that tells colours apart pixel by pixel."""

import csv
import json
import os
import struct
import zlib
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from eagle_d2 import Predictor
from eagle_d2.cli import main
from eagle_d2.errors import InputError
from eagle_d2.media.footage import Shot
from eagle_d2.media.video import Video
from eagle_d2.runtime.layout import plan_destinations

from .helpers import COLOURS, blocks, save, write_video

LABELS = blocks(0, 3)
IMAGE = COLOURS[LABELS].astype(np.uint8)


@pytest.fixture
def predict(colour_model, tmp_path):
    def call(*arguments, output="out"):
        options = ["--output", tmp_path / output, "--model", colour_model]
        return main([str(word) for word in ("predict", *arguments, *options)])

    return call


def pixels(path):
    return np.asarray(Image.open(path))


def rows(directory):
    with (directory / "areas.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_an_image_gives_separate_outputs(predict, tmp_path):
    assert predict(save(tmp_path / "a.png", IMAGE)) == 0
    out = tmp_path / "out"
    assert json.loads((out / "classes.json").read_text()) == ["road", "tree", "other"]
    assert_array_equal(pixels(out / "ids/a.png"), LABELS)
    colours = np.array([(128, 64, 128), (0, 128, 0), (0, 0, 0)])[LABELS]
    assert_array_equal(pixels(out / "colour/a.png"), colours)
    overlay = pixels(out / "overlay/a.jpg")[8::16, 8::16]
    assert np.abs(overlay - (0.55 * IMAGE + 0.45 * colours)[8::16, 8::16]).max() < 8
    counts = map(str, np.bincount(LABELS.ravel()))
    header = ["file", "frame", "road", "tree", "other"]
    assert rows(out) == [header, [str(tmp_path / "a.png"), "0", *counts]]


def test_files_as_cameras_and_people_save_them(predict, tmp_path, capsys):
    folder = tmp_path / "Vol à l'été"
    save(folder / "seq1/frame.png", IMAGE)
    save(folder / "seq2/frame.png", IMAGE[::-1])
    save(folder / "alpha.v2.png", np.dstack([IMAGE, np.full(LABELS.shape, 255)]))
    save(folder / "deep.png", IMAGE.astype(np.uint16) * 257)
    save(folder / "scan.tiff", IMAGE.astype(np.uint16) * 257)
    save(folder / "grey.png", IMAGE[..., 0])
    Image.fromarray(IMAGE).save(folder / "web é.webp", lossless=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(IMAGE)).save(folder / "DJI 1.JPG", exif=exif, subsampling=0)
    for stray in ("notes.txt", "._DJI 1.JPG", "DJI 1.SRT"):
        (folder / stray).write_text("no image")
    (folder / "loop").symlink_to(folder)

    assert predict(folder) == 0
    ids = tmp_path / "out/ids"
    for name in ("seq1/frame", "alpha.v2", "deep", "scan", "web é", "DJI 1"):
        assert_array_equal(pixels(ids / f"{name}.png"), LABELS, name)
    assert_array_equal(pixels(ids / "seq2/frame.png"), LABELS[::-1])
    assert len(list(ids.rglob("*.png"))) == 8 and "notes.txt" in capsys.readouterr().err


def test_broken_files_are_named_and_the_rest_finished(predict, tmp_path, capsys):
    whole = save(tmp_path / "in/z.png", IMAGE).read_bytes()
    (tmp_path / "in/cut.png").write_bytes(whole[:80])
    (tmp_path / "in/empty.mp4").touch()
    header = b"IHDR" + struct.pack(">II", 20_000, 15_000) + whole[24:29]
    huge = whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    (tmp_path / "in/huge.png").write_bytes(huge)
    with pytest.warns(Image.DecompressionBombWarning):
        assert predict(tmp_path / "in") == 1
    message = capsys.readouterr().err
    assert "cut.png: cannot be read" in message and "empty.mp4: cannot be read" in message
    assert "huge.png: has 20000x15000 pixels" in message
    written = sorted(path.name for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert written == ["areas.csv", "classes.json", "z.jpg", "z.png", "z.png"]


def test_names_that_clash_get_separate_outputs(predict, tmp_path):
    save(tmp_path / "a/x.png", IMAGE)
    save(tmp_path / "b/x.png", IMAGE[::-1])
    save(tmp_path / "b/y.png", IMAGE)
    save(tmp_path / "b/y.bmp", IMAGE[::-1])
    assert predict(tmp_path / "a", tmp_path / "b", tmp_path / "b/x.png") == 0
    expected = {"a/x": LABELS, "b/x": LABELS[::-1], "y.png": LABELS, "y.bmp": LABELS[::-1]}
    for name, labels in expected.items():
        assert_array_equal(pixels(tmp_path / f"out/ids/{name}.png"), labels)
    assert len(rows(tmp_path / "out")) == 5


@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from("ab"), max_size=3), st.sampled_from([".png", ".jpg"])),
        min_size=1,
    ),
    st.randoms(),
)
def test_no_two_files_get_one_destination(tmp_path_factory, files, random):
    top = tmp_path_factory.getbasetemp()
    shots = []
    for folders, extension in files:
        path = top.joinpath(*folders, f"x{extension}")
        shots.append(Shot(path, path.relative_to(path.parents[random.randint(0, len(folders))])))
    outputs = [to.picture("ids") for to in plan_destinations(shots, top / "out")]
    assert len(set(outputs)) == len({shot.path for shot in shots})
    assert all(path.is_relative_to(top / "out/ids") and ".." not in path.parts for path in outputs)


def test_earlier_results_and_inputs_are_kept(predict, tmp_path, capsys):
    save(tmp_path / "in/a.png", IMAGE)
    assert predict(tmp_path / "in", output="in/out") == 0
    assert predict(tmp_path / "in", output="in/out") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert predict(tmp_path / "in", "--overwrite", output="in/out") == 0
    assert len(rows(tmp_path / "in/out")) == 2  # its own outputs were not taken for inputs

    video = write_video(tmp_path / "clips/v.mp4", [IMAGE] * 2)
    before = video.read_bytes()
    assert predict(video, "--overwrite", output="clips") == 1
    assert "would replace the input" in capsys.readouterr().err and video.read_bytes() == before


def test_a_file_name_cannot_become_a_formula(predict, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "=1+1.png", IMAGE)
    assert predict("=1+1.png") == 0
    assert rows(tmp_path / "out")[1][0] == "'=1+1.png"


def test_uavid_submission_layout(predict, tmp_path, capsys):
    save(tmp_path / "in/seq21/Images/000100.png", IMAGE)
    save(tmp_path / "in/seq3_000200.png", IMAGE)
    assert predict(tmp_path / "in", "--save", "uavid") == 0
    colours = np.array([(128, 64, 128), (0, 128, 0), (0, 0, 0)])[LABELS]
    for name in ("seq21/Labels/000100.png", "seq3/Labels/000200.png"):
        assert_array_equal(pixels(tmp_path / "out/uavid" / name), colours)
    assert predict(save(tmp_path / "x.png", IMAGE), "--save", "uavid", output="next") == 1
    assert "seq<N>" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "rate", "size"),
    [("v.MP4", Fraction(30000, 1001), (48, 64)), ("v.avi", 12, (47, 63)), ("v.mts", 25, (48, 64))],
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
    assert [np.argmax(list(map(int, row[2:]))) for row in rows(tmp_path / "out")[1:]] == order


def test_a_phone_video_is_turned_upright(predict, tmp_path):
    video = write_video(tmp_path / "v.mp4", [np.rot90(IMAGE)] * 2)
    identity, clockwise = (
        struct.pack(">9i", *(n << 16 for n in (a, b, 0, -b, a, 0, 0, 0)), 1 << 30)
        for a, b in ((1, 0), (0, 1))
    )
    video.write_bytes(clockwise.join(video.read_bytes().rsplit(identity, 1)))  # the track's matrix
    assert predict(video, "--video-frames") == 0
    assert_array_equal(pixels(tmp_path / "out/ids/v/000000.png")[8::16, 8::16], LABELS[::16, ::16])


def test_a_playlist_is_not_followed(tmp_path):
    write_video(tmp_path / "private.mp4", [IMAGE] * 2)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(InputError, match="cannot be read as a video"):
        Video(tmp_path / "list.mp4")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.png"], "missing.png: no such file"),
        (["empty"], "No image or video in empty"),
        (["a.png", "--scale", "0"], "must be a positive number"),
        (["a.png", "--scale", "1000"], "a.png: The image, once scaled"),
        (["a.png", "--set", "TEST.TILE", "3"], "TEST.TILE"),
    ],
)
def test_bad_arguments(predict, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "a.png", IMAGE)
    os.mkdir("empty")
    assert predict(*arguments) == 1
    assert message in capsys.readouterr().err


def test_predictor_takes_paths_pictures_and_arrays(colour_model, tmp_path):
    predictor = Predictor(colour_model)
    path = save(tmp_path / "a.png", IMAGE)
    rgba = np.dstack([IMAGE, IMAGE[..., 0]])
    for image in (path, str(path), Image.open(path), IMAGE, rgba, IMAGE * np.uint16(257)):
        assert_array_equal(predictor(image), LABELS)
    assert_array_equal(predictor(IMAGE[::-1, :, ::-1]), 2 - LABELS[::-1])
    assert predictor(IMAGE[:1, :1, 0]).shape == (1, 1)
    for wrong in (IMAGE / 255, IMAGE.transpose(2, 0, 1), IMAGE[None], IMAGE[:0]):
        with pytest.raises(InputError, match="image"):
            predictor(wrong)


@pytest.mark.parametrize(("scale", "seen"), [(None, (48, 64)), (1, (192, 256)), (0.5, (96, 128))])
def test_the_working_scale(colour_model, scale, seen):
    predictor, sizes = Predictor(colour_model, scale), []
    predictor.model.mixing.register_forward_pre_hook(lambda _, x: sizes.append(x[0].shape[2:]))
    ids = predictor(IMAGE.repeat(4, 0).repeat(4, 1))
    assert sizes == [seen]
    assert_array_equal(ids[32::64, 32::64], LABELS[::16, ::16])
