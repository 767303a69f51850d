"""`eagle-d2 teach`, from a folder to a model, on a tiny base model with random weights."""

import json
import re

import numpy as np
import pytest
import shapely
import torch

from eagle_d2.cli import main
from eagle_d2.cli import teach as command
from eagle_d2.media.footage import find_footage
from eagle_d2.media.labels import PictureLabels, Shape, read_labels
from eagle_d2.runtime import Predictor, read_weights
from eagle_d2.runtime.teaching import Features, zoom
from eagle_d2.runtime.teaching.edges import fitted_to_outlines
from eagle_d2.runtime.teaching.examples import find_examples
from eagle_d2.runtime.teaching.features import Spots
from eagle_d2.runtime.teaching.learner import Head

from .helpers import save, write_map, write_video
from .label_tools import ORIGIN, PIXEL, shape, write, write_layer, write_shapes
from .teaching_tools import NAMES, SIZE, photo, truth


def click(folder, seed, names=NAMES, at=16):
    ids = truth(seed)
    places = [(x, y) for x in range(at, 128, 32) for y in range(at, 96, 32)]
    shapes = [shape(names[ids[y, x]], [[x, y]], "point") for x, y in places]
    write_shapes(folder / f"labels/{seed}.json", shapes, SIZE)


@pytest.fixture
def site(tmp_path):
    """Five photos, of which three have clicks."""
    for seed in range(5):
        save(tmp_path / f"photos/{seed}.png", photo(truth(seed)))
    for seed in range(3):
        click(tmp_path, seed)
    return tmp_path


@pytest.fixture
def teach(base, tmp_path, monkeypatch, capsys):
    """Gives what the command printed."""
    monkeypatch.chdir(tmp_path)

    def call(*options, footage="photos", labels="labels", status=0):
        given = ["--labels", labels, "--output", "site.safetensors", "--model", base, *options]
        assert main(["teach", footage, *map(str, given)]) == status
        return "".join(capsys.readouterr())

    return call


@pytest.fixture
def tiles_run(monkeypatch):
    boxes, run = [], Features._run
    monkeypatch.setattr(Features, "_run", lambda *given: boxes.append(given[-1]) or run(*given))
    return boxes


def accuracy(seed=9):
    predictor, ids = Predictor("site.safetensors"), truth(seed)
    return (np.array(predictor.classes)[predictor(photo(ids))] == np.array(NAMES)[ids]).mean()


def test_clicks_give_a_model_that_predict_and_evaluate_take(site, teach):
    printed = teach()
    assert accuracy() > 0.9
    assert int(re.search(r"Expect a mean IoU of (\d+) to", printed)[1]) > 80
    card = (site / "site.md").read_text()
    assert "taught from drone labels" in card and "Expect a mean IoU" in card
    assert main(["predict", "photos/4.png", "--model", "site.safetensors", "--output", "out"]) == 0
    scoring = ["photos", "--labels", "labels", "--model", "site.safetensors", "--output", "scores"]
    assert main(["evaluate", *scoring]) == 0
    assert json.loads((site / "scores/results.json").read_bytes())["sem_seg"]["mIoU"] == 100


def test_labels_that_follow_nothing_get_a_low_estimate(site, teach):
    click(site, 1, NAMES[1:] + NAMES[:1])
    click(site, 2, NAMES[2:] + NAMES[:2])
    printed = teach("--zoom", 1)
    assert int(re.search(r"Expect a mean IoU of \d+ to (\d+)", printed)[1]) < 40
    assert "needs more labels" in printed


def test_the_file_gives_what_the_learner_was_shown(site, teach, base):
    teach("--zoom", 0.5)  # one tile, so nothing is blended
    tensors = read_weights("site.safetensors").tensors
    weight = torch.cat([tensors["from_cells.weight"], tensors["from_opinion.weight"]], 1)
    places = np.argwhere(np.ones((24, 32)))
    spots = Spots(np.array(["photos/4.png"] * len(places)), 4 * places + 2)
    logits = Features(read_weights(base)).at(spots, 0.5) @ weight.flatten(1).float().T
    predictor = Predictor("site.safetensors")
    assert predictor.scale_of("photos/4.png").size == SIZE
    image = torch.from_numpy(photo(truth(4))).permute(2, 0, 1)[None].float()
    given = predictor.network.predict_tiles(image)[0].flatten(1).T
    assert (given - (logits + tensors["from_opinion.bias"]).softmax(1)).abs().max() < 0.02


def test_more_labels_need_no_network_but_a_changed_photo_does(site, teach, tiles_run):
    teach()
    tiles_run.clear()
    click(site, 3)
    assert "4 labelled" in teach("--overwrite") and not tiles_run
    save(site / "photos/4.png", photo(truth(7)))
    teach("--overwrite", "--zoom", 1)
    assert tiles_run


@pytest.mark.parametrize(
    ("losses", "found"),
    [
        ({2: 0.3, 1: 0.3, 0.5: 0.299, 0.25: 0.1}, 1),
        ({2: 0.5, 1: 0.4, 0.5: 0.3, 0.25: 0.35}, 0.5),
        ({2: 0.5, 1: 0.4, 0.5: 0.3, 0.25: 0.2}, 0.25),
        ({2: 0.2, 1: 0.4, 0.5: 0.5}, 2),
        ({2: 0.001, 1: 0.01, 0.5: 0.001}, 1),
    ],
)
def test_the_zoom_changes_only_for_a_clear_gain(site, base, monkeypatch, losses, found):
    monkeypatch.setattr(zoom, "_held_out_loss", lambda *given: losses[given[-1]])
    features = Features(read_weights(base))
    examples = find_examples(features, read_labels(site / "labels", find_footage([site])).pictures)
    assert zoom.find_zoom(features, NAMES, examples, [site / "photos/0.png"]) == found


def test_strokes_teach_too_but_promise_less(site, teach):
    for seed in range(3):
        strokes = [
            shape(NAMES[truth(seed)[y, x]], [[x, y], [x + 16, y + 16]], "line")
            for x in range(8, 128, 32)
            for y in range(8, 96, 32)
        ]
        write_shapes(site / f"labels/{seed}.json", strokes, SIZE)
    assert 70 < int(re.search(r"Expect a mean IoU of (\d+) to", teach("--zoom", 1))[1]) <= 80
    assert accuracy() > 0.9


def test_whole_masks_teach_too(site, teach):
    save(site / "masks/0.png", truth(0))
    write(site / "masks/classes.txt", "\n".join([*NAMES, "boat"]))
    teach("--zoom", 1, labels="masks")
    assert accuracy() > 0.9 and read_weights("site.safetensors").classes == list(NAMES)


def test_outlines_in_one_part_of_a_map_speak_only_for_that_part(tmp_path, teach):
    ids, has_data = np.ones((192, 480), int), np.ones((192, 480), bool)
    corners = [(x, y) for x in range(16, 400, 80) for y in (24, 120)]
    for x, y in corners:
        ids[y : y + 40, x : x + 40] = 2
    has_data[:, 400:] = False
    write_map(tmp_path / "map.tif", photo(ids), origin=ORIGIN, pixel=PIXEL, mask=has_data)
    outlines = [shapely.box(x, y, x + 40, y + 40) for x, y in corners[:4]]
    write_layer(tmp_path / "roofs.gpkg", outlines, {"class": ["roof"] * 4})
    printed = teach("--zoom", 1, footage="map.tif", labels="roofs.gpkg")
    assert "Every roof is taken to be outlined" in printed and "only the box around" in printed
    found, roofs = Predictor("site.safetensors")("map.tif") == 0, ids == 2
    assert (found & roofs).sum() / (found | roofs).sum() > 0.8
    printed = teach(
        "--unlabelled", "unknown", "--overwrite", footage="map.tif", labels="roofs.gpkg", status=1
    )
    assert "needs two classes, but only roof is labelled" in printed


@pytest.mark.parametrize(("inset", "bias"), [(0, -3), (12, 0)])
def test_a_swollen_class_is_cut_back_only_to_outlines_on_its_edge(base, site, inset, bias):
    features = Features(read_weights(base))

    def depth(spots, *_):
        """Logits that cross 3 on the edge of a disc, and level off within it."""
        inside = 40 - np.linalg.norm(spots.places + 0.5 - 48, axis=1, keepdims=True)
        return torch.from_numpy(3 + inside.clip(-4, 4)).float()

    features.at = depth
    disc = Shape(0, shapely.Point(48, 48).buffer(40 - inset))
    picture = PictureLabels(find_footage([site / "photos"]).shots[0], SIZE, [disc])
    head = Head(torch.tensor([[1.0], [0.0]]), torch.zeros(2))
    fitted = fitted_to_outlines(head, features, [picture], [0, 1], 1)
    assert fitted.bias.tolist() == pytest.approx([bias, 0], abs=0.3)


def test_fast_learns_the_taught_masks_from_videos_too(site, teach, base, monkeypatch):
    monkeypatch.setattr(command, "_STUDENT", str(base))
    write_video(site / "photos/flight.mp4", [photo(truth(seed)) for seed in range(10, 14)])
    (site / "photos/broken.jpg").write_bytes(b"no picture")
    printed = teach("--fast", "--steps", 40, "--zoom", 0.5)
    assert "broken.jpg" in printed
    assert int(re.search(r"teacher's at a mean IoU of (\d+)", printed)[1]) > 70
    assert read_weights("site.safetensors").settings["MODEL.META_ARCHITECTURE"] == "DetailNet"
    assert accuracy() > 0.85


def test_nothing_is_replaced_unasked(site, teach):
    write(site / "site.md", "my notes")
    assert "site.md" in teach(status=1)
    assert (site / "site.md").read_text() == "my notes" and not (site / "site.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--zoom", "nan"), "--zoom must be"),
        (("--steps", 5), "goes with --fast"),
        (("--output", "site.pth"), "must end in .safetensors"),
        (("--model", "street_to_uavid/open_vocab"), "starts from a plain DetailNet"),
    ],
)
def test_bad_options_are_named(site, teach, options, message):
    assert message in teach(*options, status=1)
