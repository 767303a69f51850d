"""`--save objects`, and the same from Python."""

import csv
import json
import re

import cv2
import numpy as np
import pyproj
import pytest
import shapely

from eagle_d2 import Predictor
from eagle_d2.runtime import find_objects, track_objects
from eagle_d2.runtime.objects.following import Follower
from eagle_d2.runtime.outputs import geopackage

from .helpers import COLOURS, REPOSITORY, pixels, rows, save, write_map, write_video

# x, y, width and height. The last two touch.
TREES = [(4, 6, 10, 8), (30, 20, 12, 12), (44, 20, 12, 12)]
HEADER = (
    "file frame seconds class x y width height score track longitude latitude area square_metres"
)


def scene(trees=TREES, size=(48, 64)):
    ids = np.zeros(size, int)
    for x, y, width, height in trees:
        ids[y : y + height, x : x + width] = 1
    return COLOURS[ids].astype(np.uint8)


def photo():
    image = scene()
    image[25:27, 42:44] = image[44, 60] = COLOURS[1]
    return image


def pan(count=24):
    """Three trees pass by, of which the last comes into view only later."""
    ground = scene([(20, 8, 10, 10), (44, 30, 10, 10), (84, 14, 10, 10)], (48, 128))
    grain = cv2.resize(np.random.default_rng(0).uniform(0, 40, (12, 32)), (128, 48))
    return [(ground + grain[..., None])[:, 2 * at : 2 * at + 64] for at in range(count)]


def listed(directory):
    with (directory / "objects.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def boxes(objects):
    return np.array([[int(one[key]) for key in ("x", "y", "width", "height")] for one in objects])


def layers(path):
    return sorted(geopackage.list_layers(path)[:, 0])


def test_a_photos_objects_are_listed_and_counted_and_its_name_stays_text(
    predict, colour_model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "=a.png", photo())
    save(tmp_path / "bare.png", scene([]))
    assert predict("=a.png", "bare.png", "--objects", "Tree") == 0
    assert "Objects: tree 3." in capsys.readouterr().out
    out = tmp_path / "out"
    objects = listed(out)
    assert list(objects[0]) == HEADER.split() and (out / "overlay/bare.jpg").exists()
    assert np.abs(boxes(objects) - TREES).max() <= 1
    first = objects[0] | {"score": round(float(objects[0]["score"]), 1)}
    assert [*first.values()] == [
        "'=a.png",
        "0",
        "",
        "tree",
        *["4", "6", "10", "8"],
        1,
        "",
        "",
        "",
        "80",
        "",
    ]
    assert rows(out, "counts.csv")[1:] == [["'=a.png", "tree", "3"], ["bare.png", "tree", "0"]]
    found = find_objects(Predictor(colour_model), photo(), ["tree"])
    assert [one.area for one in found] == [int(one["area"]) for one in objects]


def test_a_list_follows_corrected_ids_and_the_classes_that_were_last_named(
    predict, tmp_path, network_passes
):
    path, out = save(tmp_path / "a.png", photo()), tmp_path / "out"
    assert predict(path) == 0 and not (out / "objects.csv").exists()
    save(out / "ids/a.png", np.where(np.arange(64) < 20, 0, pixels(out / "ids/a.png")))
    assert predict(path, "--objects", "tree") == 0 and len(listed(out)) == 2
    passes = len(network_passes)
    assert predict(path, "--objects", "tree") == predict(path) == 0
    assert len(listed(out)) == 2 and len(network_passes) == passes
    assert predict(path, "--objects", "road") == 0
    assert {one["class"] for one in listed(out)} == {"road"}
    assert predict(path, "--overwrite") == 0
    assert not (out / "objects.csv").exists() and not (out / "counts.csv").exists()


def test_bad_requests_are_refused_and_a_users_table_is_kept(predict, tmp_path, capsys):
    path, out = save(tmp_path / "a.png", photo()), tmp_path / "out"
    assert predict(path, "--objects", "boat") == predict(path, "--save", "objects") == 1
    errors = capsys.readouterr().err
    assert "no class 'boat'" in errors and "Name the classes" in errors and not out.exists()
    out.mkdir()
    (out / "counts.csv").write_text("mine")
    assert predict(path, "--objects", "tree") == 1 and predict(path) == 0
    assert (out / "counts.csv").read_text() == "mine"
    assert predict(path, "--objects", "tree", "--overwrite") == 0
    (out / ".predict/objects/a.jsonl").write_text(json.dumps({"format": 2, "classes": []}))
    assert predict(path) == 1 and "has format 2" in capsys.readouterr().err


def test_a_maps_objects_are_placed_and_count_once_across_its_parts(predict, colour_model, tmp_path):
    trees = [(x, 10, 20, 12) for x in (100, 502, 1014, 4086)]
    path = write_map(tmp_path / "map.tif", scene(trees, (32, 4200)))
    assert predict(path, "--save", "objects", "--objects", "tree") == 0
    objects, package = listed(tmp_path / "out"), tmp_path / "out/polygons/map.gpkg"
    assert boxes(objects).tolist() == [*map(list, trees)] and layers(package) == ["objects"]
    centres = [(500_000 + 0.1 * (x + 10), 5_000_000 - 1.6) for x, *_ in trees]
    degrees = [pyproj.Proj("EPSG:32633")(*centre, inverse=True) for centre in centres]
    for source in (
        objects,
        [one._asdict() for one in find_objects(Predictor(colour_model), path, ["tree"])],
    ):
        places = [[float(one[key]) for key in ("longitude", "latitude")] for one in source]
        assert np.abs(np.subtract(places, degrees)).max() < 1e-7
        assert [float(one["square_metres"]) for one in source] == pytest.approx([2.4] * 4, 0.01)

    assert predict(path, "--save", "polygons") == 0 and layers(package) == ["objects", "polygons"]
    about, _, shapes, fields = geopackage.raw.read(package, layer="objects")
    assert about["crs"] == "EPSG:32633" and fields[0].tolist() == ["tree"] * 4
    found = shapely.get_coordinates(shapely.centroid(shapely.from_wkb(shapes)))
    assert np.abs(found - centres).max() < 1e-6
    assert predict(path, "--save", "polygons", "--objects", "other") == 0
    assert layers(package) == ["objects", "polygons"] and listed(tmp_path / "out") == []
    assert len(geopackage.raw.read(package, layer="objects")[2]) == 0
    assert predict(path, "--save", "ids", "--overwrite") == 0 and not package.exists()


def test_a_videos_objects_keep_their_numbers_also_after_a_stop(
    predict, colour_model, tmp_path, monkeypatch
):
    path, out = write_video(tmp_path / "v.mp4", pan(), rate=10), tmp_path / "out"
    assert predict(path, "--objects", "tree") == 0
    objects = listed(out)
    assert rows(out, "counts.csv")[1][1:] == ["tree", "3"]
    for one in objects:  # each track stays on its own row of the picture
        assert abs(int(one["y"]) - {"1": 8, "2": 30, "3": 14}[one["track"]]) <= 3
        assert float(one["seconds"]) == int(one["frame"]) / 10
    frames = track_objects(Predictor(colour_model), path, ["tree"])
    assert [(frame.number, one.track) for frame in frames for one in frame.objects] == [
        (int(one["frame"]), int(one["track"])) for one in objects
    ]

    def stopping(follower, frame, add=Follower.add):
        if frame.number == 15:
            raise KeyboardInterrupt
        return add(follower, frame)

    with monkeypatch.context() as patch:
        patch.setattr(Follower, "add", stopping)
        assert predict(path, "--objects", "tree", output="stopped") != 0
    assert not (tmp_path / "stopped/objects.csv").exists()
    assert predict(path, "--objects", "tree", output="stopped") == 0
    assert listed(tmp_path / "stopped") == objects


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch, colour_model):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "frame.jpg", photo())
    write_video(tmp_path / "flight.mp4", pan(), rate=10)
    page = (REPOSITORY / "docs/objects.md").read_text(encoding="utf-8")
    (script,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(
        script.replace("street_to_uavid/fast", str(colour_model)).replace('"car"', '"tree"'), names
    )
    assert names["tracks"] == {1, 2, 3}
