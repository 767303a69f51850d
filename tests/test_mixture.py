"""Each data set's own weight, scale and view."""

from collections import Counter

import pytest
import torch
import yaml
from detectron2.modeling import build_model
from torch.testing import assert_close

from eagle_d2.data import CropStream
from eagle_d2.data.streams import Draw
from eagle_d2.engine import Trainer
from eagle_d2.engine.resuming import check_resumable
from eagle_d2.errors import InputError

from .helpers import DETAIL_NET, configure, noise, save, train

STREAMS = [("TRAIN", CropStream.source), ("TARGET", CropStream.target)]
TINY_CLIP = {"MODEL.PROMPTS.CLIP_MODEL": "tiny-vit"}


def mixed(key="TRAIN", **options):
    return {
        f"DATASETS.{key}": ("street", "scored"),
        f"DATASETS.{key}_OPTIONS": [{"NAME": "scored"} | options],
    }


def any_frame(position, random):
    return Draw(int(random.integers(10)))


@pytest.mark.parametrize(("key", "build"), STREAMS)
@pytest.mark.parametrize("weight", [0.1, 0.5, 2.3, 3])
def test_a_weight_is_how_often_each_frame_is_drawn(config_file, key, build, weight):
    stream = build(configure(config_file, mixed(key, WEIGHT=weight)))
    draws = round(1000 * 5 * (1 + weight))
    counts = Counter(stream.frames[stream.draw(position).frame].image for position in range(draws))
    assert len(counts) == 10
    for image, count in counts.items():
        assert count == pytest.approx(1000 * (weight if "scored/" in image else 1), abs=50)


def test_a_sampler_keeps_the_weights(config_file):
    stream = CropStream.source(configure(config_file, mixed(WEIGHT=0.25)))
    stream.sampler = any_frame
    assert 170 < sum(stream.draw(position).frame >= 5 for position in range(1000)) < 230


def test_a_repeated_name_is_a_weight_also_on_resuming(config_file, capsys):
    repeated = DETAIL_NET | {"DATASETS.TRAIN": ("street", "scored", "scored"), "DATASETS.TEST": ()}
    weighted = repeated | mixed(WEIGHT=2)
    first, second = (CropStream.source(configure(config_file, s)) for s in (repeated, weighted))
    assert_close(next(first.batches(20)).images, next(second.batches(20)).images)
    assert train(config_file, repeated) == train(config_file, weighted, "--resume") == 0
    assert train(config_file, repeated | mixed(WEIGHT=1.5), "--resume") == 1
    assert "'WEIGHT': 1.5" in capsys.readouterr().err


@pytest.mark.parametrize(("key", "build"), STREAMS)
def test_a_set_has_its_own_scale_and_view(config_file, key, build):
    stream = build(configure(config_file, mixed(key, MIN_SIZE=[12], VIEW="kite")))
    batch = next(stream.one_epoch(10))
    assert batch.views == ("car" if key == "TRAIN" else "drone",) * 5 + ("kite",) * 5
    areas = batch.valid.sum((1, 2))
    assert areas[:5].min() >= 56 * 64 and areas[5:].tolist() == [12 * 16] * 5


def test_drone_labels_beside_street_labels_need_no_options(config_file, root):
    save(root / "uavid_small/train/images/a.png", noise(0))
    save(root / "uavid_small/train/labels/a.png", 0 * noise(0)[..., 0])
    overrides = {"DATASETS.TRAIN": ("street", "uavid_small_train"), "INPUT.MIN_SIZE_TARGET": (12,)}
    batch = next(CropStream.source(configure(config_file, overrides)).one_epoch(6))
    assert batch.views == ("car",) * 5 + ("drone",) and batch.valid[5].sum() == 12 * 16


@pytest.mark.parametrize("live", [False, True])
def test_each_image_is_seen_under_its_own_view(config_file, live):
    model = build_model(configure(config_file, TINY_CLIP))
    model.eval().backbone.model.train(live)
    images, views = 255 * torch.rand(3, 3, 64, 64), ["kite", "car", "kite"]
    alone = {view: model.outputs(images, view)["class_logits"] for view in views}
    expected = torch.stack([alone[view][row] for row, view in enumerate(views)])
    assert_close(model.outputs(images, views)["class_logits"], expected, atol=1e-3, rtol=0)
    assert (alone["kite"] - alone["car"]).abs().max() > 0.01


def test_training_prompts_with_every_view(config_file, monkeypatch):
    overrides = TINY_CLIP | mixed(VIEW="kite") | mixed("TARGET", VIEW="mast")
    trainer = Trainer(
        configure(config_file, overrides | {"SOLVER.IMS_PER_BATCH": 10, "DATASETS.TEST": ()})
    )
    seen, run = Counter(), trainer.model.run_network
    monkeypatch.setattr(
        trainer.model,
        "run_network",
        lambda images, view: seen.update({view: len(images)}) or run(images, view),
    )
    trainer.train()
    assert seen == dict.fromkeys(("car", "kite", "drone", "mast"), 10)


@pytest.mark.parametrize(
    "options",
    [{"WEIGHT": 0}, {"WEIGHT": "2"}, {"MIN_SIZE": 500}, {"SCALE": 2}, {"NAME": "scord"}],
    ids=str,
)
def test_bad_options_are_named(config_file, options):
    with pytest.raises(InputError, match=r"config.yaml: bad settings:\n  DATASETS.TRAIN_OPTIONS"):
        configure(config_file, mixed(**options))


def test_a_run_without_options_resumes_only_at_its_own_scale_and_view(config_file):
    sets = {"DATASETS.TRAIN": ("street", "uavid_small_train")}
    stored = yaml.safe_load((cfg := configure(config_file, sets)).dump())
    del stored["DATASETS"]["TRAIN_OPTIONS"]
    checkpoint, data = {"config": yaml.dump(stored), "training": {}}, {"frames": [], "contents": []}
    with pytest.raises(InputError, match="'VIEW': 'car'"):
        check_resumable(cfg, checkpoint, data)
    options = {"DATASETS.TRAIN_OPTIONS": [{"NAME": "uavid_small_train", "VIEW": "car"}]}
    check_resumable(configure(config_file, sets | options), checkpoint, data)
