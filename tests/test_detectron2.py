"""Detectron2's own tools, unchanged, on our models and data sets."""

import pickle
import re
import shutil

import numpy as np
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.data import (
    DatasetCatalog,
    DatasetMapper,
    MetadataCatalog,
    build_detection_test_loader,
)
from detectron2.engine import DefaultPredictor, DefaultTrainer, hooks
from detectron2.evaluation import SemSegEvaluator, inference_on_dataset
from detectron2.modeling import build_backbone, build_model
from detectron2.utils.file_io import PathManager
from torch.testing import assert_close

from eagle_d2 import (
    CarViewMapper,
    CrossViewAdaptationHook,
    DroneViewMapper,
    Predictor,
    Trainer,
    add_eagle_config,
    model_zoo,
)
from eagle_d2.classes import ClassSet
from eagle_d2.classes.palette import UAVID_COLOURS
from eagle_d2.data import CropStream, decoded_labels, get_dataset
from eagle_d2.engine import evaluate
from eagle_d2.errors import InputError
from eagle_d2.model_zoo.release import release
from eagle_d2.networks.pixel_losses import surprise
from eagle_d2.runtime import read_weights, release_format

from .helpers import (
    COLOURS,
    DEEPLAB,
    DETAIL_NET,
    IMAGE,
    LABELS,
    REPOSITORY,
    SAMPLES,
    blocks,
    configure,
    final_weights,
    logged_metrics,
    noise,
    pixels,
    save,
    scores,
    train,
)

PREDICTING, OWN_TRAINER = re.findall(
    r"```python\n(.*?)```", (REPOSITORY / "docs/detectron2.md").read_text("utf-8"), re.DOTALL
)
PLAIN = DETAIL_NET | {"ADAPTATION.METHODS": ()}
RESNET = {
    "MODEL.BACKBONE.NAME": "build_resnet_backbone",
    "MODEL.RESNETS.WIDTH_PER_GROUP": 2,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 8,
    "MODEL.RESNETS.STEM_OUT_CHANNELS": 8,
    "MODEL.PROMPTS.ENABLED": False,
}


@pytest.fixture
def foreign(config_file, root):
    """The street frames, known to Detectron2 alone, with their classes in another order."""
    records = [
        {
            "file_name": str(root / f"street/images/{index}.png"),
            "sem_seg_file_name": save(root / f"foreign/{index}.png", 2 - blocks(index, 3)),
        }
        for index in range(5)
    ]
    DatasetCatalog.register("foreign", lambda: records)
    MetadataCatalog.get("foreign").set(stuff_classes=["sky", "tree", "road"], ignore_label=9)
    yield records
    DatasetCatalog.remove("foreign")
    MetadataCatalog.remove("foreign")


def test_the_page_predicts_draws_and_scores_as_we_do(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = np.array([(110, 110, 115), (40, 90, 30), (170, 90, 70)])[blocks(0, 3, 96, 128)]
    frame = save(root / "uavid_small/dev/images/a.png", image + noise(0, 96, 128) // 8)
    save(root / "uavid_small/dev/labels/a.png", np.array([2, 3, 1])[blocks(0, 3, 96, 128)], True)
    shutil.copy(frame, "frame.jpg")
    # At its own size: Detectron2 resizes in 8 bits, which would tip pixels of so odd a picture.
    small = "cfg.merge_from_list(['INPUT.MIN_SIZE_TEST', 96])\n"
    small += "cfg.DATALOADER.NUM_WORKERS = 0\npredictor ="
    exec(PREDICTING.replace("predictor =", small), names := {})
    ours = Predictor("street_to_uavid/fast", 1)(frame)
    assert (names["mask"].numpy() == ours).mean() > 0.999 and len(np.unique(ours)) > 1
    assert pixels("mask.jpg").shape == image.shape
    expected = evaluate(names["cfg"], names["predictor"].model, tmp_path, "").scores["sem_seg"]
    for key in ("IoU-road", "IoU-tree", "IoU-building"):
        assert names["scores"]["sem_seg"][key] == pytest.approx(expected[key], abs=1)
    assert expected["mIoU"] > 3


def test_both_evaluators_agree_on_real_frames(real_data, tmp_path):
    real_data("uavid_small")
    records = DatasetCatalog.get("uavid_small_dev")
    cfg = model_zoo.get_config("street_to_uavid/fast", trained=True)
    cfg.merge_from_list(["DATASETS.TEST", ("some",)])
    DatasetCatalog.register("some", lambda: records[::20])
    try:
        MetadataCatalog.get("some").set(stuff_classes=list(ClassSet().names), ignore_label=255)
        model = DefaultPredictor(cfg).model
        loader = build_detection_test_loader(cfg, "some")
        stock = inference_on_dataset(model, loader, SemSegEvaluator("some"))["sem_seg"]
        ours = evaluate(cfg, model, tmp_path, "").scores["sem_seg"]
    finally:
        DatasetCatalog.remove("some")
    mean = np.mean([stock[f"IoU-{name}"] for name in ClassSet().scored])
    assert mean == pytest.approx(ours["mIoU"], abs=0.5) and mean > 45


def test_stock_tools_get_decoded_labels_in_the_classes_of_the_config(config_file, root):
    colours = np.array([UAVID_COLOURS[name] for name in ("road", "tree", "building")])
    save(root / "uavid/uavid_val/seq1/Images/0.png", IMAGE)
    save(root / "uavid/uavid_val/seq1/Labels/0.png", colours[LABELS])
    settings = {"INPUT.MIN_SIZE_TRAIN": (48,), "INPUT.RANDOM_FLIP": "none"}
    mapper = DatasetMapper(configure(config_file, settings))
    (first,) = DatasetCatalog.get("uavid_val")
    configure(config_file, {"DATASETS.CLASSES": ("building", "road"), "DATASETS.ADD_OTHER": False})
    (second,), metadata = DatasetCatalog.get("uavid_val"), MetadataCatalog.get("uavid_val")
    np.testing.assert_array_equal(mapper(first)["sem_seg"], LABELS)
    np.testing.assert_array_equal(mapper(second)["sem_seg"], np.array([1, 255, 0])[LABELS])
    np.testing.assert_array_equal(
        pixels(PathManager.get_local_path(first["sem_seg_file_name"])), LABELS
    )
    assert metadata.stuff_classes == ["building", "road"] and first["view"] == "drone"
    assert metadata.stuff_colors == [UAVID_COLOURS["building"], UAVID_COLOURS["road"]]


def test_a_record_can_be_read_in_a_worker_that_starts_afresh(config_file, monkeypatch):
    configure(config_file)
    sent = pickle.dumps(DatasetCatalog.get("street")[0])
    monkeypatch.setattr(decoded_labels, "_NAMED", {})
    with PathManager.open(pickle.loads(sent)["sem_seg_file_name"], "rb") as file:
        np.testing.assert_array_equal(pixels(file), LABELS)


def test_the_default_trainer_learns_and_our_tools_take_its_checkpoint(config_file, tmp_path):
    cfg = get_cfg()
    add_eagle_config(cfg)
    cfg.merge_from_file(config_file)
    cfg.merge_from_list([word for pair in PLAIN.items() for word in pair])
    cfg.merge_from_list(["SOLVER.MAX_ITER", 30, "SOLVER.BASE_LR", 0.03, "SOLVER.AMP.ENABLED", True])
    DefaultTrainer(cfg).train()
    assert (Predictor(tmp_path / "run")(IMAGE) == LABELS).mean() > 0.8
    assert train(config_file, PLAIN, "--eval-only") == 0
    assert scores(tmp_path / "run/evaluation")["mIoU"] > 60
    with pytest.raises(InputError, match="Detectron2's own trainer"):
        Trainer(configure(config_file, PLAIN)).resume_or_load()


def test_our_trainer_serves_the_stock_hooks_and_checkpointer(config_file, tmp_path):
    cfg = configure(config_file, PLAIN | {"SOLVER.MAX_ITER": 3, "TEST.EVAL_PERIOD": 1})
    trainer, values = Trainer(cfg), iter([1, 3, 2])
    best = hooks.BestCheckpointer(1, trainer.checkpointer, "mine")
    trainer.register_hooks([hooks.EvalHook(1, lambda: {"mine": next(values)}), best])
    trainer.train()
    checkpointer = DetectionCheckpointer(model := build_model(cfg), cfg.OUTPUT_DIR)
    assert checkpointer.load(str(tmp_path / "run/model_best.pth"))["iteration"] == 1
    assert checkpointer.resume_or_load("")["iteration"] == 2
    assert_close(model.state_dict(), final_weights(tmp_path / "run"))


def test_a_released_file_gets_its_backbone_only_from_the_publisher(tmp_path):
    path = SAMPLES / "release_2.safetensors"
    cfg = model_zoo.config_of(read_weights(path), {"MODEL.TIMM.WEIGHTS": "random"})
    DetectionCheckpointer(model := build_model(cfg)).load(f"eagle-d2://{path}")
    assert_close(model.classifier.bias, read_weights(path).tensors["classifier.bias"])

    tensors, description = release_format.read_release(path)
    published = model.published_tensors()
    description["public_checksums"]["backbone"] = release_format.checksum(published)
    head = {name: tensors[name] for name in tensors.keys() - published}
    release_format.write_release(tmp_path / "head.safetensors", head, description)
    DetectionCheckpointer(model).load(f"eagle-d2://{tmp_path}/head.safetensors")
    with pytest.raises(InputError, match="backbone has others"):
        DetectionCheckpointer(build_model(cfg)).load(f"eagle-d2://{tmp_path}/head.safetensors")


def test_a_set_of_the_catalog_alone_is_read_by_name(config_file, foreign, tmp_path):
    sets = {f"DATASETS.{key}": ("foreign",) for key in ("TRAIN", "TARGET", "TEST")}
    cfg = configure(config_file, DETAIL_NET | sets)
    own, other = (next(CropStream.source(c).batches(5)) for c in (configure(config_file), cfg))
    assert_close(other.labels, own.labels)
    assert train(config_file, DETAIL_NET | sets) == 0 and "IoU-road" in scores(tmp_path / "run")
    model = build_model(cfg)
    assert model([CarViewMapper(cfg)(foreign[0])])["loss_class"] > 0
    with pytest.raises(InputError, match="stuff_classes of foreign are not this model's"):
        model([DatasetMapper(cfg)(foreign[0])])


def test_faults_of_such_a_set_are_named(foreign):
    del foreign[1]["sem_seg_file_name"]
    foreign[2]["sem_seg_file_name"].unlink()
    with pytest.raises(InputError, match=r"1.png: has no sem_seg_file_name\n.*2.png: does not exi"):
        get_dataset("foreign").frames(labelled=True)
    del MetadataCatalog.get("foreign").stuff_classes
    with pytest.raises(InputError, match="does not say what its labels mean"):
        get_dataset("foreign").frames(labelled=True)


@pytest.mark.parametrize("network", [{"MODEL.PROMPTS.ENABLED": False}, DETAIL_NET, DEEPLAB])
def test_a_label_outside_the_classes_is_an_error(config_file, network):
    model, images = build_model(configure(config_file, network)), 255 * torch.rand(2, 3, 64, 64)
    labels, outputs = torch.zeros(2, 64, 64, dtype=torch.int64), model.outputs(images, "car")
    for value in (-1, 256, 3):
        labels[1, 0, 0] = value  # a pixel that shrinking the labels drops
        records = [{"image": images[1], "sem_seg": labels[1], "file_name": "a.png"}]
        with pytest.raises(InputError, match=rf"labels of a.png hold the value {value},"):
            model(records)
    with pytest.raises(InputError, match="hold the value 3, but classes run from 0 to 2"):
        model.supervised_losses(outputs, labels.byte())
    with pytest.raises(InputError, match="hold the value 3"):
        surprise(model.class_probabilities(outputs), labels.byte())


def test_bgr_input_is_refused(config_file):
    (cfg := configure(config_file)).merge_from_list(["INPUT.FORMAT", "BGR"])
    with pytest.raises(InputError, match=r"INPUT\.FORMAT must be RGB"):
        build_model(cfg)


def test_the_mappers_cut_the_crops_of_their_view(config_file, root):
    options = [{"NAME": "street", "MIN_SIZE": [24], "VIEW": "bike"}]
    cfg = configure(config_file, {"DATASETS.TRAIN_OPTIONS": options, "INPUT.COLOUR_JITTER": 0})
    record = DatasetCatalog.get("street")[0]
    car = CarViewMapper(cfg)(record)
    kept = car["sem_seg"] != 255
    assert (car["view"], kept.sum(), car["image"].shape) == ("bike", 24 * 32, (3, 64, 64))
    assert (car["image"].argmax(0) == car["sem_seg"])[kept].all()

    mapper = DroneViewMapper(cfg)
    (root / "street/labels/0.png").unlink()
    first, second = mapper(record), mapper(record)
    assert first["view"] == "drone" and "sem_seg" not in first and first["valid"].sum() >= 56 * 64
    assert not torch.equal(first["image"], second["image"])
    whole = DroneViewMapper(cfg, is_train=False)(record)
    assert (whole["image"].shape, whole["height"], whole["width"]) == ((3, 64, 85), 48, 64)


def test_the_pages_own_trainer_trains_with_the_cross_view_loss(config_file, tmp_path):
    assert len(OWN_TRAINER.splitlines()) < 30

    def trained(name, weight):
        torch.manual_seed(0)
        np.random.seed(0)
        settings = ["OUTPUT_DIR", str(tmp_path / name), "ADAPTATION.METHODS", ()]
        settings += ["ADAPTATION.CROSS_VIEW.IMAGE_WEIGHT", weight]
        settings += ["MODEL.PROMPTS.CLIP_MODEL", "tiny-vit"]
        arguments = f"{str(config_file)!r}, {settings}"
        exec(re.sub(r'"demo/eagle", \[.*\]', arguments, OWN_TRAINER), {})
        return final_weights(tmp_path / name)["pixel_decoder.mask_projection.weight"]

    without = trained("without", 0)
    assert torch.equal(trained("again", 0), without)
    assert not torch.equal(trained("with", 30), without)
    metrics = logged_metrics(tmp_path / "with")
    assert min(metrics[key] for key in ("loss_geo_image", "loss_geo_prompt", "geo/D_x")) > 0
    losses = sum(value for name, value in metrics.items() if name.startswith("loss_"))
    assert metrics["total_loss"] == pytest.approx(losses) and "sem_seg/mIoU" in metrics


def hooked(cfg, kind=DefaultTrainer):
    trainer = kind(cfg)
    trainer.register_hooks([hook := CrossViewAdaptationHook(cfg, trainer.model)])
    return trainer, hook


def test_the_hook_saves_a_teacher_that_has_had_its_last_update(config_file):
    settings = {"ADAPTATION.METHODS": ("SelfTraining",), "ADAPTATION.SELF_TRAINING.START": 0}
    cfg = configure(config_file, DETAIL_NET | settings | {"DATASETS.TEST": ()})
    (trainer, hook), (resumed, fresh) = hooked(cfg), hooked(cfg)
    trainer.train()
    resumed.resume_or_load()
    saved, last = (own.methods["SelfTraining"].teacher.get_extra_state() for own in (fresh, hook))
    assert last
    assert_close(saved, last, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("method", "kind", "message"),
    [
        ("AdvEnt", DefaultTrainer, "optimisers or schedules"),
        ("DAFormerTraining", DefaultTrainer, "draw the labelled crops"),
        ("CrossView", Trainer, "added no loss"),
    ],
)
def test_the_hook_refuses_what_it_could_not_train(config_file, method, kind, message):
    cfg = configure(config_file, DETAIL_NET | {"ADAPTATION.METHODS": (method,)})
    with pytest.raises(InputError, match=message):
        hooked(cfg, kind)[0].train()


@pytest.mark.parametrize(
    "head", [{}, DETAIL_NET | {"MODEL.BACKBONE.NAME": "build_resnet_fpn_backbone"}]
)
def test_a_stock_backbone_trains_and_is_released(config_file, tmp_path, head):
    settings = RESNET | head | {"MODEL.RESNETS.NORM": "BN", "MODEL.BACKBONE.FREEZE_AT": 0}
    assert train(config_file, settings | {"MODEL.FPN.OUT_CHANNELS": 8}) == 0
    release(tmp_path / "run", tmp_path / "a.safetensors")
    before, after = (Predictor(tmp_path / name) for name in ("run", "a.safetensors"))
    image = (COLOURS[blocks(0, 3)] + noise(0) // 8).astype(np.uint8)[:45, :59]
    assert_close(after.probabilities(image), before.probabilities(image), atol=0.02, rtol=0)
    assert "build_resnet" in (tmp_path / "a.md").read_text()


@pytest.mark.parametrize("mean", [[103.53, 116.28, 123.675], [123.675, 116.28, 103.53]])
def test_a_stock_backbone_sees_what_its_weights_were_made_for(config_file, tmp_path, mean):
    settings = RESNET | {"MODEL.PIXEL_MEAN": mean, "MODEL.PIXEL_STD": [57.0, 58.0, 59.0]}
    stock = build_backbone(configure(config_file, settings))
    arrays = {name: tensor.numpy() for name, tensor in stock.state_dict().items()}
    (tmp_path / "R.pkl").write_bytes(pickle.dumps({"model": arrays, "__author__": "me"}))
    cfg = configure(config_file, settings | {"MODEL.BACKBONE.WEIGHTS": tmp_path / "R.pkl"})
    images = 255 * torch.rand(1, 3, 64, 64)
    given = images.flip(1) if mean[0] < mean[2] else images
    given = (given - torch.tensor(mean)[:, None, None]) / torch.tensor([57, 58, 59])[:, None, None]
    assert_close(build_model(cfg).backbone(images), stock(given), rtol=1e-3, atol=1e-3)


def test_bad_backbone_weights_and_idle_keys_are_refused(config_file, tmp_path):
    class Payload:
        def __reduce__(self):
            return shutil.copy, (str(config_file), str(tmp_path / "ran"))

    cfg = configure(config_file, RESNET | {"MODEL.BACKBONE.WEIGHTS": tmp_path / "R.pkl"})
    stem = {"conv1_w": np.zeros((8, 3, 7, 7), np.float32)}  # as Caffe2 names it
    for content, message in ((Payload(), "could run code"), (stem, r"lacks these:\n  res2")):
        (tmp_path / "R.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(InputError, match=message):
            build_model(cfg)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match=r"MODEL\.RESNETS\.DEPTH has no effect on TimmBackbone"):
        configure(config_file, {"MODEL.RESNETS.DEPTH": 101})


@pytest.mark.parametrize("scheme", ["", "eagle-d2://"])
def test_the_stock_checkpointer_matches_classes_by_name(config_file, tmp_path, scheme):
    old = build_model(configure(config_file, PLAIN))
    DetectionCheckpointer(old, str(tmp_path)).save("old")
    new = build_model(configure(config_file, PLAIN | {"DATASETS.CLASSES": ("Tree", "road")}))
    DetectionCheckpointer(new).load(f"{scheme}{tmp_path}/old.pth")
    assert_close(new.classifier.weight, old.classifier.weight[[1, 0, 2]])


def test_the_stock_mapper_takes_names_in_any_case(config_file, foreign):
    settings = {"DATASETS.TRAIN": ("foreign",), "DATASETS.CLASSES": ("Sky", "Tree", "Road")}
    cfg = configure(config_file, PLAIN | settings)
    assert build_model(cfg)([DatasetMapper(cfg)(foreign[0])])["loss_class"] > 0


def test_only_a_backbone_that_the_released_file_lacks_is_downloaded():
    def backbone(name, trained):
        return model_zoo.get_config(f"street_to_uavid/{name}", trained).MODEL.TIMM.WEIGHTS

    assert backbone("fast", True) == "random"
    assert backbone("fast", False) == backbone("best", True) == "pretrained"


@pytest.mark.parametrize(("tile", "warnings"), [(0, 1), (32, 0)])
def test_squashed_tiles_are_named_once(config_file, caplog, tile, warnings):
    model = build_model(configure(config_file, PLAIN | {"TEST.TILE_SIZE": tile})).eval()
    model.backbone.fixed_size = (32, 32)
    model([{"image": torch.zeros(3, 48, 64)}] * 2)
    assert caplog.text.count("would squash those of TEST.TILE_SIZE") == warnings
