"""`eagle-d2 evaluate`."""

import json
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import rasterio
import shapely
from detectron2.modeling import build_model

from eagle_d2.checkpoint import save_checkpoint
from eagle_d2.cli import main
from eagle_d2.engine import run
from eagle_d2.errors import InputError
from eagle_d2.evaluation.common_classes import CommonClasses

from . import label_tools as tools
from .helpers import IMAGE, LABELS, SAMPLES, blocks, configure, save, write_map
from .label_tools import shape, write, write_shapes

# The tree of `OBJECTS` has 192 pixels. This one has 240, of which 120 are right.
GUESSED = [tools.OBJECTS[0], ("tree", 46, 6, 66, 18), ("tree", 0, 0, 6, 4)]
TREE = tools.OBJECTS[2:]


@pytest.fixture
def evaluate(tmp_path):
    """The command, by default on the saved masks. Gives its results."""
    save(tmp_path / "photos/a.png", IMAGE)
    tools.voc(tmp_path / "guessed", GUESSED)

    def call(labels, *options, footage="photos", status=0):
        if "--model" not in options:
            options = ("--predictions", tmp_path / "guessed", *options)
        words = [tmp_path / footage, "--labels", labels, "--output", tmp_path / "scores", *options]
        assert main(["evaluate", "--overwrite", *map(str, words)]) == status
        path = tmp_path / "scores/results.json"
        return json.loads(path.read_text()) if path.exists() else None

    return call


def row(results, name="tree"):
    own = results["sem_seg"]["per_class"][name]
    return pytest.approx([own[key] for key in ("iou", "precision", "recall", "area_error")])


@pytest.mark.parametrize("tool", [tools.labelme, tools.coco, tools.cvat])
def test_whoever_outlines_every_tree_is_told_of_false_alarms(tool, evaluate, tmp_path, capsys):
    tool(tmp_path / "labels", TREE)
    assert row(evaluate(tmp_path / "labels")) == [100 * 120 / 312, 50, 62.5, 25]
    assert re.search(r"tree +38\.5 +50\.0 +62\.5 +\+25\.0", capsys.readouterr().out)
    page = (tmp_path / "scores/report.html").read_text(encoding="utf-8")
    assert "<td>50.0<td>62.5<td>+25.0" in page and "a.png</figcaption>" in page


def test_the_rest_is_unknown_if_several_classes_are_outlined(evaluate, tmp_path):
    path = tools.labelme(tmp_path)
    assert row(evaluate(path)) == [62.5, 100, 62.5, -37.5]
    assert row(evaluate(path, "--unlabelled", "background")) == [100 * 120 / 312, 50, 62.5, 25]
    results = evaluate(tools.labelme(tmp_path, TREE), "--unlabelled", "unknown")
    assert row(results) == [62.5, 100, 62.5, -37.5]
    assert any("no false alarm can show" in note for note in results["notes"])


def test_clicks_are_scored(evaluate, tmp_path):
    clicks = [("tree", 50, 9), ("tree", 41, 9), ("road", 5, 40), ("background", 1, 1)]
    path = write_shapes(tmp_path / "a.json", [shape(name, [at], "point") for name, *at in clicks])
    assert evaluate(path)["sem_seg"]["confusion_matrix"] == [[1, 0, 0], [0, 1, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("labelled", "predicted", "renamed", "categories", "lacking"),
    [
        ("Road,pool", "road,car,other", {}, {"Road": "Road"}, ["pool"]),
        ("moving car,truck", "road,car", {}, {"car": "moving car,truck"}, []),
        ("car,truck", "moving car,static car", {}, {"car": "car,truck"}, []),
        ("car,truck", "truck,car", {}, {"car": "car", "truck": "truck"}, []),
        ("roof,shed", "building", {"ROOF": "building"}, {"building": "roof"}, ["shed"]),
        ("plant,x", "tree,terrain", {"tree": "plant", "x": "ignore"}, {"plant": "plant"}, []),
    ],
)
def test_classes_are_matched_by_name(labelled, predicted, renamed, categories, lacking):
    common = CommonClasses.of(labelled.split(","), predicted.split(","), renamed)
    found = common.categories(common.of_labels)
    assert {name: ",".join(found[name]) for name in common.classes.scored} == categories
    assert common.lacking == lacking and all(name in common.notes()[0] for name in lacking)


@pytest.mark.parametrize(
    ("labelled", "renamed", "message"),
    [
        (["road", "buildings"], {}, "--rename 'buildings' 'building'"),
        (["pool"], {}, "share no class. The labels have pool"),
        (["road"], {"raod": "x"}, "--rename 'raod'"),
        (["other"], {}, "no class to score"),
    ],
)
def test_classes_that_cannot_be_matched(labelled, renamed, message):
    with pytest.raises(InputError, match=message):
        CommonClasses.of(labelled, ["road", "building", "other"], renamed)


def test_a_model_scores_as_in_training_and_as_its_saved_masks(
    evaluate, predict, colour_model, config_file, root, tmp_path
):
    save(root / "scored/labels/2.png", (blocks(22, 3) + 1) % 3)  # all wrong
    write(root / "scored/classes.txt", "road\ntree\nsky\n")
    settings = {"MODEL.META_ARCHITECTURE": "BrightestChannel", "INPUT.MIN_SIZE_TEST": 48}
    trained = run(
        configure(config_file, settings | {"MODEL.WEIGHTS": colour_model}), eval_only=True
    )
    folder = root / "scored"
    results = evaluate(folder, "--model", colour_model, footage=folder)
    assert results["sem_seg"]["mIoU"] == pytest.approx(trained["sem_seg"]["mIoU"])
    assert results["sem_seg"]["lacking_classes"] == ["sky"]
    page = (tmp_path / "scores/report.html").read_text(encoding="utf-8")
    assert re.findall(r"<b>(.+)</b> (.+)</fig", page)[0] == ("0.0", "2.png")
    assert predict(folder / "images") == 0
    saved = evaluate(folder, "--predictions", tmp_path / "out", footage=folder)
    assert saved["sem_seg"] == results["sem_seg"]


def test_an_open_vocabulary_is_asked_for_the_labels_classes(evaluate, config_file, tmp_path):
    settings = {"MODEL.META_ARCHITECTURE": "ZeroShotCLIP", "MODEL.PROMPTS.CLIP_MODEL": "tiny-vit"}
    cfg = configure(config_file, settings | {"ADAPTATION.METHODS": (), "DATASETS.TRAIN": ()})
    save_checkpoint(model := tmp_path / "open.pth", cfg, build_model(cfg), {})
    path = tools.labelme(tmp_path, [("pool", 0, 0, 9, 9), ("boat", 9, 9, 20, 20)])
    assert evaluate(path, "--model", model)["sem_seg"]["classes"] == ["boat", "pool", "other"]
    given = evaluate(path, "--model", model, "--classes", "pool|pond,lawn")["sem_seg"]
    assert (given["classes"], given["lacking_classes"]) == (["pool", "other"], ["boat"])


def test_what_cannot_be_scored_is_named_and_the_rest_is_scored(evaluate, tmp_path, capsys):
    save(tmp_path / "photos/b.png", IMAGE)
    for stem in ("a", "b", "lost"):
        tools.labelme(tmp_path / "labels", TREE, stem)
    results = evaluate(tmp_path / "labels", status=1)
    assert [picture["file"] for picture in results["pictures"]] == ["a.png"]
    for text in (capsys.readouterr().err, (tmp_path / "scores/report.html").read_text("utf-8")):
        assert "b.png: has no mask in" in text and "has no image lost" in text


def test_names_stay_text(evaluate, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    path = tools.labelme(tmp_path, [*TREE, (markup + "x", 0, 0, 5, 5)])
    assert evaluate(path, "--rename", "tree", markup)["sem_seg"]["classes"][0] == markup
    page = (tmp_path / "scores/report.html").read_text(encoding="utf-8")
    assert markup not in page and "&lt;img src=x" in page


def test_earlier_results_and_mixed_options_are_refused(evaluate, tmp_path, capsys):
    evaluate(path := tools.labelme(tmp_path))
    words = ["evaluate", tmp_path / "photos", "--labels", path, "--output", tmp_path / "scores"]
    assert main([*map(str, words)]) == 1 and "--overwrite" in capsys.readouterr().err
    evaluate(path, "--scale", 1, status=1)
    assert "--predictions goes with none of" in capsys.readouterr().err


def test_a_map_is_scored_where_it_holds_data_and_was_outlined(evaluate, tmp_path):
    valid = np.full(LABELS.shape, 255, np.uint8)
    valid[:, 60:] = 0
    write_map(tmp_path / "map/a.tif", IMAGE, mask=valid)
    path = tools.layer(tmp_path / "trees.gpkg", TREE)

    def predicted(*options):
        results = evaluate(path, *options, footage="map")
        return results["sem_seg"]["per_class"]["tree"]["predicted_pixels"], results

    pixels, results = predicted()
    assert 120 <= pixels < 150 and "lie in one part of it" in results["notes"][1]
    tree = results["sem_seg"]["per_class"]["tree"]
    assert tree["labelled_square_metres"] == pytest.approx(1.92, rel=0.01)
    assert predicted("--unlabelled", "background")[0] == 14 * 12 + 24
    area = tools.write_layer(tmp_path / "area.gpkg", [shapely.box(30, 0, 64, 48)], {})
    assert predicted("--area", area)[0] == 14 * 12
    tools.layer(path, [*TREE, ("tree", 0, 44, 4, 48)])  # now they span most of it
    assert predicted()[0] == 14 * 12 + 24


def test_a_vast_map_takes_little_memory_and_runs_only_where_it_is_labelled(
    evaluate, colour_model, network_passes, tmp_path
):
    side, place = 40_000, rasterio.Affine(0.1, 0, tools.ORIGIN[0], 0, -0.1, tools.ORIGIN[1])
    layout = {"dtype": "uint8", "tiled": True, "sparse_ok": True, "nodata": 0, "crs": "EPSG:32633"}
    with rasterio.open(
        tmp_path / "vast.tif", "w", "GTiff", side, side, 3, transform=place, **layout
    ) as file:
        for at in (0, 20_000, 39_000):
            file.write(IMAGE.transpose(2, 0, 1), window=((at, at + 48), (at, at + 64)))
    clicks = [(at, *np.argwhere(at == LABELS)[0] + 8.5 + 39_000 * at) for at in (0, 1)]
    points = [shapely.Point(x, y) for _, y, x in clicks]
    path = tools.write_layer(tmp_path / "clicks.gpkg", points, {"class": ["road", "tree"]})
    tracemalloc.start()
    results = evaluate(path, "--model", colour_model, "--scale", 1, footage="vast.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results["sem_seg"]["confusion_matrix"] == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]
    assert peak < 100e6 and sum(shape[0] for shape in network_passes) <= 2
    assert "Worst parts of maps" in (tmp_path / "scores/report.html").read_text(encoding="utf-8")


def test_it_needs_no_detectron2(tmp_path):
    save(tmp_path / "a.png", IMAGE)
    tools.labelme(tmp_path)
    script = f"""
import sys
from eagle_d2.cli import main
words = "evaluate a.png --labels a.json --output out --model".split()
assert main([*words, r"{SAMPLES}/release_2.safetensors"]) == 0 and "detectron2" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
