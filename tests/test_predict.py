"""`eagle-d2 predict` and `Predictor`, with a model that tells colours apart pixel by pixel."""

import json
import os
import struct
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from eagle_d2 import Predictor
from eagle_d2.classes import class_palette
from eagle_d2.errors import InputError
from eagle_d2.media.footage import Shot
from eagle_d2.runtime import Patch
from eagle_d2.runtime.layout import choose_stems
from eagle_d2.runtime.outputs import OUTPUTS, Output

from .helpers import IMAGE, LABELS, pixels, rows, save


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
    written = sorted(path.name for path in (tmp_path / "out").glob("[!.]*/*"))
    assert written == ["z.jpg", "z.jpg", "z.png", "z.png", "z.png"]
    assert [row[0] for row in rows(tmp_path / "out")] == ["file", str(tmp_path / "in/z.png")]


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
    shots = list({shot.path: shot for shot in shots}.values())
    earlier = choose_stems(shots[::2])
    for stems in (choose_stems(shots), earlier + choose_stems(shots[1::2], earlier)):
        assert len(set(stems)) == len(shots)
        assert not any(stem.is_absolute() or ".." in stem.parts for stem in stems)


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
    ("arguments", "message"),
    [
        (["missing.png"], "missing.png: no such file"),
        (["empty"], "No image or video in empty"),
        (["a.png", "--scale", "0"], "must be a positive number"),
        (["a.png", "--scale", "1000"], "a.png, once scaled"),
        (
            ["a.png", "--set", "TEST.TILE", "3"],
            "There is no setting TEST.TILE. Is it TEST.TILE_SIZE?",
        ),
        (["a.png", "--set", "TEST.TILE_SIZE", "big"], "TEST.TILE_SIZE must be a value such as"),
        (["a.png", "--set", "TEST.TILE_OVERLAP", "2"], "must be from 0 to 0.9"),
        (["a.png", "--set", "MODEL.DEVICE", "cuda:99"], "a GPU that this machine has"),
        (["a.png", "--save", "id"], "--save has no 'id'"),
        (["a.png", "--colour", "lake", "blue"], "'lake', which is none of: road"),
        (["a.png", "--colour", "road", "bleu"], "'bleu' is not a colour"),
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
    predictor.network.mixing.register_forward_pre_hook(lambda _, x: sizes.append(x[0].shape[2:]))
    ids = predictor(IMAGE.repeat(4, 0).repeat(4, 1))
    assert sizes == [seen]
    assert_array_equal(ids[32::64, 32::64], LABELS[::16, ::16])


def test_probabilities_follow_the_order_of_the_classes(colour_model):
    image = np.dstack([IMAGE, np.tile(np.arange(64) >= 16, (48, 1))]).astype(np.uint8)
    given = Predictor(colour_model, classes="other,tree").probabilities(image)
    tree = torch.from_numpy(IMAGE / 32).softmax(2)[:, 16:, 1].numpy()
    np.testing.assert_allclose(given[:, :, 16:], [1 - tree, tree], atol=1e-3)
    assert not given[:, :, :16].any()


def test_a_step_changes_the_probabilities_of_a_whole_frame(colour_model):
    seen = []

    def no_road(patch: Patch, source):
        seen.append((patch.maps.shape, source.size))
        return patch._replace(maps=patch.maps * torch.tensor([0, 1, 1.1])[:, None, None])

    tall = IMAGE.repeat(8, 0)
    ids = Predictor(colour_model, 1, {"TEST.TILE_SIZE": 64}, steps=[no_road])(tall)
    assert_array_equal(ids, np.where(LABELS == 0, 2, LABELS).repeat(8, 0))
    assert seen == [((3, 384, 64), (384, 64))]


def test_the_scale_the_engine_and_an_output_are_each_replaceable(
    colour_model, predict, tmp_path, monkeypatch
):
    predictor, sizes = Predictor(colour_model, lambda source: 32 / source.size[1]), []
    predictor.engine = lambda tiles: sizes.append(tiles.shape) or tiles.flip(1)
    assert_array_equal(predictor(IMAGE)[8::16, 8::16], 2 - LABELS[::16, ::16])
    assert sizes == [(1, 3, 24, 32)]

    output = Output("arrays", ".npy", lambda result, path: np.save(path, result.view()[1]))
    monkeypatch.setitem(OUTPUTS, "array", output)
    assert predict(save(tmp_path / "a.png", IMAGE), "--save", "array") == 0
    assert_array_equal(np.load(tmp_path / "out/arrays/a.npy"), LABELS)


def test_colours_fit_their_names_and_differ():
    names = ["Grass", "swimming pool", "water", "rivers", "house", "roof", "zebra", "road"]
    palette = class_palette(names)[: len(names)].astype(int)
    grass, pool, water, river = palette[:4]
    assert grass.argmax() == 1 and pool.argmax() == water.argmax() == river.argmax() == 2
    gaps = np.linalg.norm(palette[:, None] - palette, axis=2) + 99 * np.eye(len(names))
    assert gaps.min() >= 45


def test_the_legend_has_the_colours_that_are_given(predict, tmp_path):
    colours = ["--colour", "Road", "#0080ff", "--colour", "other", "white"]
    assert predict(save(tmp_path / "a.png", IMAGE), *colours) == 0
    assert rows(tmp_path / "out", "legend.csv") == [
        ["id", "class", "colour"],
        ["0", "road", "#0080ff"],
        ["1", "tree", "#008000"],
        ["2", "other", "#ffffff"],
    ]
    expected = np.array([(0, 128, 255), (0, 128, 0), (255, 255, 255)])[LABELS]
    assert_array_equal(pixels(tmp_path / "out/colour/a.png"), expected)
