"""Released files: making them, reading them, adapting them, exporting them, and the zoo's own."""

import json
import random

import numpy as np
import onnxruntime
import open_clip
import pytest
import timm
import torch
from safetensors.torch import save_file

from eagle_d2 import Predictor, model_zoo
from eagle_d2.classes import ClassSet
from eagle_d2.classes.scores import Scores, count_confusion
from eagle_d2.cli import main
from eagle_d2.data import get_dataset
from eagle_d2.data.mixture import joined_with_options
from eagle_d2.engine import run
from eagle_d2.errors import InputError
from eagle_d2.model_zoo.release import refreshed_index, zoo_page
from eagle_d2.runtime import read_weights, release_format
from eagle_d2.runtime.settings import flatten
from eagle_d2.runtime.zoo import read_index

from .helpers import (
    COLOURS,
    DETAIL_NET,
    FROZEN_VIT,
    REPOSITORY,
    blocks,
    configure,
    noise,
    save,
)

LEARNS = {"ADAPTATION.METHODS": (), "SOLVER.MAX_ITER": 40, "SOLVER.BASE_LR": 0.01}
IMAGE = (COLOURS[blocks(7, 3)] + noise(0) // 8).astype(np.uint8)


def command(*words):
    return main([str(word) for word in words])


@pytest.fixture
def hub(monkeypatch):
    """Stands in for the download: timm's "pretrained" weights are those of a seed."""
    create, state = timm.create_model, {"seed": 1}

    def create_model(name, pretrained, **options):
        model = create(name, False, **options)
        generator = torch.Generator().manual_seed(state["seed"])
        for weight in model.parameters() if pretrained else ():
            weight.data = 0.1 * torch.randn(weight.shape, generator=generator)
        return model

    monkeypatch.setattr(timm, "create_model", create_model)
    return state


@pytest.fixture
def released(config_file, tmp_path):
    run(configure(config_file, DETAIL_NET | LEARNS))
    assert command("release", tmp_path / "run") == 0
    return tmp_path / "run/model.safetensors"


def test_a_released_file_describes_itself(released, config_file, tmp_path, capsys):
    assert (Predictor(released)(IMAGE) == Predictor(tmp_path / "run")(IMAGE)).mean() > 0.995
    score = json.loads((tmp_path / "run/results.json").read_text())["sem_seg"]["mIoU"]
    stored = release_format.read_release(released)[1]["scores"]["scored"]["mIoU"]
    assert stored == pytest.approx(score, abs=0.01) and score > 80
    card = released.with_suffix(".md").read_text()
    assert "`road`, `tree`, `other`" in card and "`DetailNet` on `test_resnet`\n" in card
    assert str(tmp_path).encode() not in released.read_bytes()
    cfg = configure(config_file, DETAIL_NET | {"MODEL.WEIGHTS": released})
    assert run(cfg, eval_only=True)["sem_seg"]["mIoU"] == pytest.approx(score, abs=0.5)
    assert command("release", tmp_path / "run") == command("release", tmp_path) == 1
    message = capsys.readouterr().err
    assert "--overwrite" in message and "no finished run" in message


def test_a_public_backbone_is_named_and_a_changed_one_stored(config_file, hub, tmp_path):
    public = FROZEN_VIT | {"MODEL.TIMM.WEIGHTS": "pretrained", "ADAPTATION.METHODS": ()}
    tuned = {"MODEL.TIMM.FROZEN": False, "OUTPUT_DIR": tmp_path / "tuned"}
    refrozen = {"MODEL.WEIGHTS": tmp_path / "tuned", "OUTPUT_DIR": tmp_path / "refrozen"}
    for overrides in ({}, tuned, refrozen):
        run(configure(config_file, public | overrides))
    for name, holds_backbone in (("refrozen", True), ("run", False)):
        assert command("release", tmp_path / name) == 0
        path = tmp_path / name / "model.safetensors"
        assert any("backbone" in key for key in read_weights(path).tensors) == holds_backbone
        assert (Predictor(path)(IMAGE) == Predictor(tmp_path / name)(IMAGE)).mean() > 0.98
    hub["seed"] = 2
    with pytest.raises(InputError, match="needs timm's own weights"):
        Predictor(path)


def test_any_damage_to_a_released_file_is_refused(tmp_path, monkeypatch):
    path, generator = tmp_path / "a.safetensors", random.Random(0)
    description = {
        "classes": ["a", "b"],
        "settings": {"SEED": 1},
        "public_checksums": {"backbone": None, "clip": None},
    }
    release_format.write_release(path, {"w": torch.rand(4, 4), "b": torch.rand(4)}, description)
    whole = path.read_bytes()
    for _ in range(300):
        at = generator.randrange(len(whole))
        changed = whole[:at] + bytes([whole[at] ^ 1 << generator.randrange(8)]) + whole[at + 1 :]
        path.write_bytes(generator.choice([changed, whole[:at]]))
        with pytest.raises(InputError, match=r"a\.safetensors"):
            read_weights(path)
    save_file({"w": torch.rand(1)}, path)
    with pytest.raises(InputError, match="not written by"):
        read_weights(path)
    release_format.write_release(path, {}, description | {"format_version": 4})
    with pytest.raises(InputError, match="has format 4"):
        read_weights(path)


@pytest.mark.parametrize(("network", "tile"), [(DETAIL_NET, 0), (FROZEN_VIT, 48)])
def test_an_export_gives_the_masks_of_predict(config_file, hub, tmp_path, network, tile):
    run(configure(config_file, network | LEARNS | {"TEST.TILE_SIZE": tile}))
    path = tmp_path / "model.onnx"
    assert command("export", "--model", tmp_path / "run", "--output", path, "--size", 128, 96) == 0
    session = onnxruntime.InferenceSession(path)
    frame = IMAGE.repeat(2, 0).repeat(2, 1)
    (ids,) = session.run(["ids"], {"frame": frame})
    assert (ids == Predictor(tmp_path / "run")(frame)).mean() >= 0.999 and len(np.unique(ids)) == 3
    assert session.get_modelmeta().custom_metadata_map["classes"] == '["road", "tree", "other"]'
    assert str(REPOSITORY).encode() not in path.read_bytes()


@pytest.mark.parametrize(("network", "tile", "side"), [(DETAIL_NET, 0, 512), (FROZEN_VIT, 48, 48)])
def test_an_export_for_deepness(config_file, hub, tmp_path, network, tile, side):
    run(configure(config_file, network | LEARNS | {"TEST.TILE_SIZE": tile}))
    path = tmp_path / "model.onnx"
    assert (
        command("export", "--model", tmp_path / "run", "--output", path, "--format", "deepness")
        == 0
    )
    session = onnxruntime.InferenceSession(path)
    (given,), (output,) = session.get_inputs(), session.get_outputs()
    assert given.type == "tensor(float)" and given.shape[1:] == output.shape[1:] == [3, side, side]
    facts = session.get_modelmeta().custom_metadata_map
    assert {key: json.loads(value) for key, value in facts.items()} == {
        "model_type": "Segmentor",
        "class_names": {"0": "road", "1": "tree", "2": "other"},
        "resolution": 10,
        "tiles_size": side,
        "tiles_overlap": 25,
    }
    tiles = np.stack([COLOURS[blocks(seed, 3, side, side)] for seed in range(3)]).astype(np.uint8)
    expected = np.stack([*map(Predictor(tmp_path / "run", 1).probabilities, tiles)])
    for count in (1, 3):
        (scores,) = session.run(
            None, {given.name: np.float32(tiles[:count].transpose(0, 3, 1, 2) / 255)}
        )
        np.testing.assert_allclose(scores, expected[:count], atol=2e-3)


def test_clips_weights_are_checked(config_file, tmp_path):
    files = [tmp_path / f"clip{seed}.safetensors" for seed in range(2)]
    for file in files:
        save_file(open_clip.create_model("tiny-vit").state_dict(), file)
    clip = {"MODEL.PROMPTS.CLIP_MODEL": "tiny-vit", "MODEL.PROMPTS.CLIP_WEIGHTS": files[0]}
    run(configure(config_file, DETAIL_NET | clip | {"MODEL.META_ARCHITECTURE": "OpenDetailNet"}))
    assert command("release", tmp_path / "run") == 0
    released, key = tmp_path / "run/model.safetensors", "MODEL.PROMPTS.CLIP_WEIGHTS"
    moved = files[0].rename(tmp_path / "moved.safetensors")
    assert Predictor(released, settings={key: moved})(IMAGE).shape == IMAGE.shape[:2]
    with pytest.raises(InputError, match="not those that this model was released with"):
        Predictor(released, settings={key: files[1]})(IMAGE)


def test_a_download_that_breaks_off_gives_one_line(monkeypatch, tmp_path, capsys):
    def broken(*arguments, **options):
        raise RuntimeError("peer closed connection\nwithout the whole body")

    monkeypatch.setattr("timm.models._hub.hf_hub_download", broken)
    assert command("predict", save(tmp_path / "a.png", IMAGE), "--output", tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "dinov2" in line and "peer closed connection without" in line


def test_the_index_and_page_describe_the_released_files():
    index = read_index()
    assert index == refreshed_index() and sum(entry["bytes"] for entry in index.values()) < 40e6
    assert (REPOSITORY / "MODEL_ZOO.md").read_text(encoding="utf-8") == zoo_page()


@pytest.mark.parametrize("name", read_index())
def test_released_models_were_trained_by_their_configs(name):
    cfg, stored = model_zoo.get_config(name), model_zoo.config_of(read_weights(name))
    then, now = (joined_with_options(flatten(own)) for own in (stored, cfg))
    sections = ("MODEL", "DATASETS", "INPUT", "SOLVER", "ADAPTATION")
    assert [key for key in now if key.startswith(sections) and then[key] != now[key]] == []


def test_the_zoo_in_detectron2s_manner():
    name = "street_to_uavid/fast.yaml"
    assert model_zoo.get_checkpoint_url(name) == model_zoo.get_config(name, True).MODEL.WEIGHTS
    (output,) = model_zoo.get(name, trained=True)([{"image": torch.zeros(3, 64, 96)}])
    assert output["sem_seg"].shape == (7, 64, 96)
    with pytest.raises(InputError, match="demo/eagle has no released weights"):
        model_zoo.get("demo/eagle", trained=True)
    with pytest.raises(InputError, match=r"does not exist.*street_to_uavid/best"):
        Predictor("street_to_uavid/bets")


# A point below what these frames score, which leaves room for another processor's rounding.
@pytest.mark.parametrize(
    ("name", "step", "least"), [("fast", 4, 60.3), ("best", 20, 63.4), ("open_vocab", 30, 63.9)]
)
def test_released_models_still_segment_real_frames(real_data, name, step, least):
    real_data("uavid_small")
    predictor, classes = Predictor(f"street_to_uavid/{name}"), ClassSet()
    confusion = sum(
        count_confusion(frame.read_labels(classes), predictor(frame.image), len(classes))
        for frame in get_dataset("uavid_small_dev").frames(labelled=True)[::step]
    )
    assert Scores(classes, confusion).mean_iou() > least


def test_fast_exports_within_its_tolerance_on_a_real_frame(real_data, tmp_path):
    frame = real_data("uavid_small") / "dev/images/seq6_000300.jpg"
    options = ["--frame", frame, "--output", tmp_path / "fast.onnx"]
    assert command("export", "--model", "street_to_uavid/fast", *options) == 0
