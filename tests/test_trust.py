"""Each pixel's confidence, and each file's trust score."""

import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import rasterio
import shapely
import torch
from numpy.testing import assert_allclose, assert_array_equal

from eagle_d2 import Predictor
from eagle_d2.runtime import Trust, pipeline
from eagle_d2.runtime.trust import LEVELS

from .helpers import (
    COLOURS,
    IMAGE,
    LABELS,
    SAMPLES,
    blocks,
    map_ids,
    noise,
    pixels,
    rows,
    save,
    write_map,
    write_video,
)
from .test_output_folders import contents, failing_at

GREY = np.full_like(IMAGE, 120)  # the colour model can only guess


def top_probability(image):
    """Of the colour model."""
    return torch.from_numpy(image / 32).softmax(2).amax(2).numpy()


def fading(height, width):
    """From clear colours on the left to grey on the right."""
    strength = np.linspace(1, 0.001, width)[:, None] ** 0.6
    return (120 + (COLOURS[blocks(0, 3, height, width)] - 120) * strength).astype(np.uint8)


def scores(directory):
    table = rows(directory, "trust.csv")[1:]
    return {os.path.basename(name): score and float(score) for name, score, _ in table}


def test_a_prediction_holds_the_top_probability_of_the_pixels_with_data(colour_model):
    image = noise(0, 300, 64).astype(np.uint8)
    alpha = np.tile(np.uint8(np.arange(64) >= 16), (300, 1))
    ids, confidence, trust = Predictor(colour_model, 1).predict(np.dstack([image, alpha]))
    top = top_probability(image)[:, 16:]
    assert_allclose(confidence[:, 16:], 255 * top, atol=0.7)
    assert not confidence[:, :16].any() and trust.score == pytest.approx(100 * top.mean(), abs=0.1)
    for index, counts in enumerate(trust.counts):
        assert_array_equal(counts, np.bincount(confidence[ids == index], minlength=LEVELS))


def test_leaving_classes_to_other_changes_no_score(colour_model):
    image = fading(48, 64)
    few = Predictor(colour_model, classes="tree,other").predict(image).trust
    assert few.score == Predictor(colour_model).predict(image).trust.score < 90


@pytest.mark.parametrize(
    ("choices", "probability", "expected"),
    [(3, 0.6, 60), (7, 0.4, 40), (51, 1 / 51, 100 / 7), (150, 1, 100), (150, 0.4, 70)],
)
def test_a_guess_and_certainty_score_the_same_among_any_number_of_names(
    choices, probability, expected
):
    trust = Trust(choices, choices)
    trust.add(np.eye(LEVELS, dtype=int)[[round(255 * probability)]])
    assert trust.score == pytest.approx(expected, abs=0.1)
    assert trust.is_doubtful == (expected < 85)


def test_photos_maps_and_videos_get_confidence_and_a_score(predict, tmp_path):
    image = fading(48, 64)
    save(tmp_path / "in/photo.png", image)
    save(tmp_path / "in/empty.png", np.zeros((48, 64, 4)))
    holed = fading(64, 2560)
    holed[:, 1000:2100] = 0
    source = write_map(tmp_path / "in/map.tif", holed, nodata=0)
    write_video(tmp_path / "in/v.mp4", [IMAGE, GREY, GREY], options={"crf": "0"})
    assert predict(tmp_path / "in", "--save", "confidence", "--scale", 1) == 0

    out, has_data = tmp_path / "out", holed.any(2)
    assert_allclose(pixels(out / "confidence/photo.png"), 255 * top_probability(image), atol=0.7)
    with rasterio.open(out / "confidence/map.tif") as file, rasterio.open(source) as given:
        assert (file.crs, file.transform, file.nodata) == (given.crs, given.transform, 0)
        assert file.overviews(1) and file.colorinterp[0].name == "gray"
        assert_allclose(file.read(1), 255 * top_probability(holed) * has_data, atol=0.7)
    frames = [pixels(out / f"confidence/v/00000{n}.png").mean() / 2.55 for n in range(3)]
    assert frames == pytest.approx([98.7, 33.3, 33.3], abs=1)
    assert scores(out) == {
        "empty.png": "",
        "map.tif": pytest.approx(100 * top_probability(holed)[has_data].mean(), abs=0.1),
        "photo.png": pytest.approx(100 * top_probability(image).mean(), abs=0.1),
        "v.mp4": pytest.approx(np.mean(frames), abs=0.1),
    }
    assert [row[2] for row in rows(out, "trust.csv")] == ["doubtful", "", "no", "no", "yes"]


def test_only_the_areas_count_and_an_overlap_counts_once(predict, tmp_path):
    image = fading(64, 512)
    source = write_map(tmp_path / "map.tif", image, 4326, (0, 0), 1e-6)
    plots = [
        shapely.box(left / 1e6, -1, right / 1e6, 1) for left, right in ((300, 500), (450, 500))
    ]
    features = [f'{{"type": "Feature", "geometry": {shapely.to_geojson(one)}}}' for one in plots]
    area = tmp_path / "plots.geojson"
    area.write_text(f'{{"type": "FeatureCollection", "features": [{",".join(features)}]}}')
    assert predict(source, "--area", area, "--scale", 1, "--save", "confidence") == 0
    expected = 100 * top_probability(image)[:, 300:500].mean()
    assert scores(tmp_path / "out") == {"map.tif": pytest.approx(expected, abs=0.1)}
    columns = np.flatnonzero(map_ids(tmp_path / "out/confidence/map.tif").any(0))
    assert_array_equal(columns, range(300, 500))


def test_doubtful_files_draw_one_warning(predict, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert predict(save(tmp_path / "clear.png", IMAGE)) == 0 and not capsys.readouterr().err
    for index in range(8):
        save(tmp_path / f"={index}.png", GREY)
    for _ in range(2):  # also for those that were done already
        assert predict(*(path.name for path in tmp_path.glob("*.png")), "--save", "ids") == 0
        first, *listed = capsys.readouterr().err.splitlines()
        assert "8 of 9 file(s)" in first and "thermal, night or indoor" in first
        assert listed[0] == "  =0.png: 33.3" and listed[5:] == ["  ... and 3 more"]
    assert scores(tmp_path / "out") == {"clear.png": 98.8} | {f"'={n}.png": 33.3 for n in range(8)}


@pytest.mark.parametrize("name", ["map.tif", "video.mp4"])
@pytest.mark.parametrize(
    ("first", "then"), [("ids", "ids"), ("confidence", "confidence"), ("ids", "confidence")]
)
def test_a_job_that_goes_on_gives_the_same(predict, tmp_path, network_passes, name, first, then):
    if name == "map.tif":
        source = write_map(tmp_path / name, fading(32, 6144), tiled=True)
    else:
        source = write_video(tmp_path / name, np.split(fading(48, 384), 6, 1), rate=1)
    assert predict(source, "--save", then, output="whole") == 0
    whole = len(network_passes)
    with pytest.MonkeyPatch.context() as patch:
        step = "piece" if name == "map.tif" else "coarse"
        failing_at(patch, pipeline.Segmentation, step, 6, KeyboardInterrupt)
        assert predict(source, "--save", first) == 130
    network_passes.clear()
    assert predict(source, "--save", then) == 0
    assert (len(network_passes) < whole / 2) == (first == then or name == "video.mp4")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_later_outputs_keep_the_score_and_the_corrections(predict, tmp_path, suffix):
    image = fading(48, 64)
    source = (save if suffix == "png" else write_map)(tmp_path / f"a.{suffix}", image)
    out = tmp_path / "out"
    assert predict(source, "--save", "ids", "--scale", 1) == 0
    before = scores(out)
    corrected = save(out / f"ids/a.{suffix}", 0 * LABELS + 1)
    for kind in ("overlay", "confidence"):
        assert predict(source, "--save", kind, "--scale", 1) == 0 and scores(out) == before
    assert (pixels(corrected) == 1).all() and rows(out)[1][2:] == ["0", str(LABELS.size), "0"]
    assert_allclose(pixels(out / f"confidence/a.{suffix}"), 255 * top_probability(image), atol=0.7)
    (save if suffix == "png" else write_map)(source, GREY)
    assert predict(source, "--overwrite") == 0 and scores(out) == {source.name: 33.3}
    assert not list((out / "confidence").iterdir())


def test_a_folder_of_format_1_goes_on(predict, tmp_path, monkeypatch):
    """Its job finished a photo, and the first of a map's two parts."""
    folder, out, model = tmp_path / "in", tmp_path / "out", SAMPLES / "release_2.safetensors"
    save(folder / "a.bmp", IMAGE)
    save(folder / "map.bmp", COLOURS[blocks(0, 3, 16, 2048)])
    (folder / "map.wld").write_bytes(b"0.1\n0\n0\n-0.1\n500000\n5000000\n")
    for path in folder.iterdir():
        os.utime(path, (10**9, 10**9))
    assert predict(folder, "--save", "ids", "confidence", model=model, output="new") == 0
    save(out / "ids/a.png", pixels(tmp_path / "new/ids/a.png"))
    (out / ".predict").mkdir()
    with closing(sqlite3.connect(out / ".predict/record.sqlite")) as database:
        script = (SAMPLES / "record_1.sql").read_text()
        database.executescript(script.replace("FOLDER", tmp_path.as_posix()))

    with monkeypatch.context() as patch:
        failing_at(patch, pipeline.Segmentation, "piece", 2, AssertionError("done twice"))
        assert predict(folder, "--save", "ids", model=model) == 0
    assert (map_ids(out / "ids/map.tif") == map_ids(tmp_path / "new/ids/map.tif")).mean() > 0.99
    assert scores(out) == {"a.bmp": "", "map.bmp": ""}
    assert predict(folder, "--save", "confidence", model=model) == 0
    assert scores(out) == scores(tmp_path / "new") and all(scores(out).values())
