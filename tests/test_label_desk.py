"""`eagle-d2 label` behind its page: the masks, the advice, the model, and whom it serves."""

import io
import shlex
import time

import numpy as np
import pytest
import torch
from PIL import Image

from eagle_d2.cli import main
from eagle_d2.errors import InputError
from eagle_d2.media import Box
from eagle_d2.runtime import Predictor, read_weights
from eagle_d2.runtime.labelling import Desk, display, lookout, masks
from eagle_d2.runtime.labelling.board import View
from eagle_d2.runtime.labelling.server import make_app
from eagle_d2.runtime.teaching import Features
from eagle_d2.runtime.teaching.features import described
from eagle_d2.runtime.teaching.learner import Head

from .helpers import save, write_map
from .teaching_tools import NAMES, SIZE, photo, truth

WHOLE = Box.of(SIZE)


@pytest.fixture
def open_desk(base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(4):
        save(tmp_path / f"photos/{seed}.png", photo(truth(seed)))
    return lambda footage="photos", zoom=None: Desk(
        [tmp_path / footage], tmp_path / "out", Features(read_weights(base)), zoom
    )


@pytest.fixture
def desk(open_desk):
    with open_desk() as opened:
        opened.lookout.wait()
        yield opened


def own_classes(desk):
    desk.store.remove_classes(list(desk.store.work.colours))
    for name in NAMES:
        desk.store.add_class(name)


def click_all(desk, number, ids):
    for y, x in np.ndindex(3, 4):
        name = NAMES[ids[32 * y, 32 * x]]
        desk.store.draw(number, name, np.array([(32 * x + 16.0, 32 * y + 16)]))
    desk.marks_changed()


def shown(desk, number, size=SIZE, box=WHOLE):
    ids, names = desk.ids(number, size, box)
    return np.array([*names, *[""] * (256 - len(names))])[ids]


def finished(desk):
    desk.finish()
    while desk.outcome.stage == "working":
        time.sleep(0.02)
    return desk.outcome


def test_the_masks_follow_the_marks_and_their_undoing(desk):
    untaught = shown(desk, 3)
    assert {*untaught.ravel()} <= {*desk.features.weights.classes}
    desk.store.add_class("pond")
    y, x = np.argwhere(truth(0) == 0)[0] + 8.0
    desk.store.draw(0, "pond", np.array([(x, y), (x + 16, y + 16)]))
    taught = shown(desk, 3)
    assert ((taught == "pond") == (truth(3) == 0)).mean() > 0.85
    assert desk.estimate() is None  # one class is not enough
    desk.store.undo()
    assert (shown(desk, 3) == untaught).all()


def test_finishing_gives_the_model_of_teach_and_a_command_that_runs(desk, base, tmp_path):
    assert "labels" in finished(desk).text and desk.outcome.stage == "failed"
    own_classes(desk)
    desk.store.recolour("pond", "#ff00ff")
    for number in range(3):
        click_all(desk, number, truth(number))
    assert desk.estimate().mean_iou > 90 and "Expect a mean IoU" in finished(desk).text
    options = ["--labels", "out/labels", "--output", "own.safetensors", "--model", str(base)]
    assert main(["teach", "photos", *options]) == 0
    own, written = map(read_weights, ("own.safetensors", "out/model.safetensors"))
    assert (own.classes, own.settings) == (written.classes, written.settings)
    torch.testing.assert_close(own.tensors, written.tensors, rtol=0, atol=0)
    predicted = np.array(own.classes)[Predictor("out/model.safetensors")("photos/3.png")]
    assert (predicted == shown(desk, 3)).mean() > 0.93

    assert main(shlex.split(desk.outcome.command)[1:]) == 0
    colours = np.array(Image.open(tmp_path / "out/masks/colour/3.png").convert("RGB"))
    assert (colours[predicted == "pond"] == (255, 0, 255)).all()


def test_finishing_again_meanwhile_takes_the_newer_labels(desk, monkeypatch):
    own_classes(desk)
    click_all(desk, 0, truth(0))
    teach = Desk._teach

    def interrupted(self, labels):
        if "pond" in labels.names:
            desk.store.rename("pond", "lake")
            desk.finish()
        return teach(self, labels)

    monkeypatch.setattr(Desk, "_teach", interrupted)
    assert finished(desk).stage == "done"
    assert "lake" in read_weights("out/model.safetensors").classes


def test_a_tiles_logits_are_those_that_the_learner_sees(desk):
    board = desk.lookout.boards[desk.pictures[0].path]
    stored, box = board.stored(0), board.grid.tiles[0].box
    places = np.argwhere(np.ones((40, 40)))
    rows = described(stored, board.grid, box, 2 * places)
    head = Head(torch.randn(3, rows.shape[1]), torch.randn(3))
    expected = (rows @ head.weight.T + head.bias).T.view(3, 40, 40)
    torch.testing.assert_close(masks.tile_logits(stored, head)[:3], expected, atol=0.02, rtol=0.01)


def test_any_window_of_a_map_at_any_scale_shows_its_own_masks(open_desk, tmp_path, monkeypatch):
    ids = truth(0).repeat(3, 0).repeat(3, 1)
    valid = np.full(ids.shape, 255, np.uint8)
    valid[:, 240:] = 0
    write_map(tmp_path / "map.tif", photo(ids), mask=valid)
    expected = np.where(valid, np.array(NAMES)[ids], "")
    with open_desk("map.tif") as desk:
        own_classes(desk)
        for y, x in np.ndindex(3, 4):
            desk.store.draw(0, NAMES[ids[96 * y, 96 * x]], np.array([(96 * x + 30.0, 96 * y + 48)]))
        desk.marks_changed()
        desk.lookout.look_at(View(desk.pictures[0].path, Box.of(ids.shape)))
        desk.lookout.wait()
        window = Box(300, 500, 700, 1100)
        close = shown(desk, 0, (288 * 4, 384 * 4), window)
        assert (close == expected.repeat(4, 0).repeat(4, 1)[window.slices]).mean() > 0.9
        monkeypatch.setattr(masks, "_FINE_TILES", 4)
        assert (shown(desk, 0) == expected[1::3, 1::3]).mean() > 0.8
        assert desk.advice().view.path == desk.pictures[0].path


def test_the_view_is_run_first_from_its_middle(open_desk, tmp_path, monkeypatch):
    write_map(tmp_path / "map.tif", photo(truth(0).repeat(3, 0).repeat(3, 1)))
    boxes, run = [], Features._run
    monkeypatch.setattr(Features, "_run", lambda *given: boxes.append(given[-1]) or run(*given))
    desk, view = open_desk("map.tif"), View(tmp_path / "map.tif", Box(130, 200, 288, 384))
    desk.lookout.look_at(view)
    with desk:
        desk.lookout.wait()
        done, total = desk.lookout.view_progress(view)
        assert (
            4 < done == total < len(boxes) == len({*boxes}) == desk.lookout.footage_progress().done
        )
    assert all(box.overlap(Box(260, 400, 576, 768)) for box in boxes[:total])
    assert boxes[0].overlap(Box(417, 583, 419, 585))


def test_next_goes_to_what_it_has_not_been_shown(open_desk, tmp_path):
    strange = photo(truth(2))
    strange[32:64, 64:] = (120, 120, 45)  # between lawn and roof
    save(tmp_path / "photos/2.png", strange)
    with open_desk() as desk:
        desk.lookout.wait()
        own_classes(desk)
        click_all(desk, 0, truth(0))
        view, (x, y) = desk.advice()
        assert view == (desk.pictures[2].path, WHOLE) and 32 <= y < 64 <= x
        assert len({desk.advice().view for _ in range(6)}) > 1


def test_a_damaged_photo_is_named_and_stops_nothing(open_desk, tmp_path):
    (tmp_path / "photos/0.png").write_bytes(b"no picture")
    with open_desk() as desk:
        client = make_app(desk, "t", "once").test_client()
        client.post("/t/look", json={"picture": 0, "box": WHOLE})
        desk.lookout.wait()
        assert "0.png" in client.post("/t/look", json={"picture": 0, "box": WHOLE}).json["failure"]
        assert "0.png" in client.get("/t/pictures/0").json["error"]
        assert (shown(desk, 1) != "").all()


def test_a_tile_that_has_left_the_cache_is_run_again(open_desk, tmp_path, monkeypatch):
    monkeypatch.setenv("EAGLE_D2_CACHE", str(tmp_path / "cache"))
    with open_desk() as desk:
        desk.lookout.wait()
        before = shown(desk, 0)
        for path in (tmp_path / "cache/teaching").iterdir():
            path.unlink()
        assert (shown(desk, 0) == "").all()
        desk.lookout.look_at(View(desk.pictures[0].path, WHOLE))
        desk.lookout.wait()
        assert (shown(desk, 0) == before).all()


def test_a_wide_view_gets_masks_only_in_its_middle(desk, monkeypatch):
    view = View(desk.pictures[0].path, WHOLE)
    assert not desk.lookout.is_cut(view)
    monkeypatch.setattr(lookout, "_MOST_IN_VIEW", 2)
    assert desk.lookout.is_cut(view) and desk.lookout.view_progress(view) == (2, 2)


def test_a_folder_that_is_in_use_or_holds_another_model_is_refused(open_desk, tmp_path):
    with open_desk(), pytest.raises(InputError, match="Another `eagle-d2 label`"):
        open_desk().__enter__()
    (tmp_path / "out/model.safetensors").touch()
    with pytest.raises(InputError, match="not this page's own"):
        open_desk().__enter__()


@pytest.mark.parametrize("name", ["photo.png", "map.tif"])
def test_squares_show_the_picture_at_each_level(tmp_path, monkeypatch, name):
    image = photo(truth(0))[:, :120]
    (write_map if name == "map.tif" else save)(tmp_path / name, image)
    monkeypatch.setattr(display, "SIDE", 40)
    for place, expected in (((0, 1, 2), image[40:80, 80:]), ((1, 0, 1), image[:80:2, 80::2])):
        square = np.array(
            Image.open(io.BytesIO(display.Display(None).square(tmp_path / name, *place)))
        )
        assert square.shape == expected.shape and abs(square.astype(int) - expected).mean() < 15


def test_only_the_link_from_this_machine_is_served(desk):
    client = make_app(desk, "secret", "once").test_client()
    undo = {"path": "/secret/edits/undo", "json": {}}
    assert client.get("/secret/").status_code == client.post(**undo).status_code == 200
    for path in ("/", "/pictures", "/secre/", "/é/pictures/0", "/page.js"):
        assert client.get(path).status_code == 403
    assert client.post(**undo, headers={"Origin": "http://localhost"}).status_code == 200
    for origin in ("http://localhost:81", "http://example.invalid", "null"):
        assert client.post(**undo, headers={"Origin": origin}).status_code == 403
    assert client.get("/secret/", headers={"Host": "example.invalid"}).status_code == 400
    for path in ("../desk.py", "%2e%2e/desk.py", "pictures/4", "pictures/-1/0/0/0"):
        assert client.get(f"/secret/{path}").status_code == 404
    assert client.get("/once").location == "/secret/" and client.get("/once").status_code == 403


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("look", []),
        ("look", {"picture": 0, "box": [0, 0, 0, 0]}),
        ("masks", {"picture": 0, "box": [0, 0, 10**5, 10**5], "size": [10**5, 10**5]}),
        ("edits/draw", {"picture": 0, "name": "road", "points": [[float("nan"), 1]]}),
        ("edits/draw", {"picture": 0, "name": "gone", "points": [[1, 1]]}),
        ("edits/recolour", {"name": "road", "to": "red;"}),
        ("edits/add", {"name": 7}),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(open_desk, path, body):
    with open_desk() as desk:
        answer = make_app(desk, "t", "once").test_client().post(f"/t/{path}", json=body)
        assert answer.status_code == 400 and answer.json["error"] and not desk.store.version
