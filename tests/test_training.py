"""Whole runs through the command line."""

import shutil
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from eagle_d2.adaptation import CrossView
from eagle_d2.data import labels as label_reading
from eagle_d2.engine import Trainer

from .helpers import (
    REPOSITORY,
    blocks,
    configure,
    final_weights,
    logged_metrics,
    noise,
    save,
    scores,
    train,
    words,
)


def test_train_net_learns_and_eval_only_agrees(config_file, tmp_path):
    overrides = {"SOLVER.MAX_ITER": 100, "SOLVER.BASE_LR": 0.002, "SOLVER.AMP.ENABLED": True}
    command = [sys.executable, REPOSITORY / "tools/train_net.py", "--config-file", config_file]
    printed = subprocess.run(
        [*command, *words(overrides)], check=True, capture_output=True, text=True
    )
    assert "eta:" in printed.stdout and "mean IoU" in printed.stdout
    assert "Traceback" not in printed.stdout + printed.stderr

    run = tmp_path / "run"
    metrics = logged_metrics(run)
    assert {"loss_geo_image", "loss_geo_prompt", "geo/D_x", "geo/D_y", "geo/D_p"} <= metrics.keys()
    assert metrics["sem_seg/mIoU"] == scores(run)["mIoU"] > 70
    assert (run / "predictions.png").is_file()
    assert train(run / "config.yaml", {}, "--eval-only") == 0
    assert scores(run / "evaluation") == scores(run)


def test_several_test_sets_and_periodic_evaluation(config_file, tmp_path):
    assert train(config_file, {"DATASETS.TEST": ("scored", "street"), "TEST.EVAL_PERIOD": 1}) == 0
    assert {"scored/sem_seg/mIoU", "street/sem_seg/mIoU"} <= logged_metrics(tmp_path / "run").keys()


def test_target_labels_are_never_opened(config_file, monkeypatch):
    opened = []
    original = label_reading.read_label_file
    monkeypatch.setattr(
        label_reading, "read_label_file", lambda path: opened.append(path) or original(path)
    )
    assert train(config_file, {"DATASETS.TARGET": ("scored",), "DATASETS.TEST": ()}) == 0
    assert opened and all("street/labels" in path for path in opened)


def test_a_finished_run_is_kept(config_file, tmp_path, capsys):
    assert train(config_file) == 0
    before = (tmp_path / "run/model_final.pth").read_bytes()
    assert train(config_file) == 1
    assert "already holds a run" in capsys.readouterr().err
    assert train(config_file, {"SOLVER.BASE_LR": 0.5}, "--resume") == 1
    assert "SOLVER.BASE_LR was 0.00025 and is now 0.5" in capsys.readouterr().err
    assert train(config_file, {}, "--resume") == 0
    assert (tmp_path / "run/model_final.pth").read_bytes() == before


def test_weights_load_strictly_except_for_fine_tuning(config_file, tmp_path, capsys):
    assert train(config_file) == 0
    start = {"MODEL.WEIGHTS": tmp_path / "run/model_final.pth", "OUTPUT_DIR": tmp_path / "next"}
    assert train(config_file, start | {"DATASETS.CLASSES": ("tree", "road")}, "--eval-only") == 1
    assert "was trained for the classes" in capsys.readouterr().err
    closed_set = start | {"MODEL.PROMPTS.ENABLED": False, "SOLVER.BASE_LR": 0.0}
    assert train(config_file, closed_set, "--eval-only") == 1
    assert "does not fit" in capsys.readouterr().err
    assert train(config_file, closed_set) == 0
    assert "left as new:\n  classifier.bias\n  classifier.weight" in capsys.readouterr().out
    name = "query_decoder.query_features.weight"
    assert_close(final_weights(tmp_path / "next")[name], final_weights(tmp_path / "run")[name])


def test_a_checkpoint_cannot_run_code(config_file, tmp_path, capsys):
    class Payload:
        def __reduce__(self):
            return shutil.copy, (str(config_file), str(tmp_path / "ran"))

    torch.save({"model": Payload()}, tmp_path / "bad.pth")
    assert train(config_file, {"MODEL.WEIGHTS": tmp_path / "bad.pth"}, "--eval-only") == 1
    assert "could run code" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_loss_that_is_not_finite_is_named_and_not_saved(
    config_file, tmp_path, monkeypatch, capsys
):
    def spoil(self, model):
        model.pixel_decoder.lateral[0].weight.data.fill_(torch.nan)

    monkeypatch.setattr(CrossView, "after_step", spoil)
    assert train(config_file) == 1
    assert "Step 1: loss_mask, loss_dice, loss_geo_image" in capsys.readouterr().err
    assert list((tmp_path / "run").glob("*.pth")) == []


def test_the_schedule_and_parameter_groups(config_file):
    overrides = {"SOLVER.MAX_ITER": 100, "SOLVER.WARMUP_ITERS": 9, "SOLVER.BASE_LR": 1.0}
    trainer = Trainer(configure(config_file, overrides))
    rates = [trainer.solver.schedule(step) for step in (0, 50)]
    assert rates == pytest.approx([0.1, 0.5**0.9])
    groups = {
        id(p): group for group in trainer.solver.network.param_groups for p in group["params"]
    }
    for name, multiplier, decay in [
        ("backbone.model.layer1.0.conv1.weight", 0.1, 0.05),
        ("pixel_decoder.mask_projection.weight", 1, 0.05),
        ("query_decoder.query_features.weight", 1, 0),
        ("query_decoder.norm.weight", 1, 0),
    ]:
        group = groups[id(trainer.model.get_parameter(name))]
        assert (group["lr"], group["weight_decay"]) == pytest.approx((multiplier * rates[1], decay))


def append(text):
    return lambda root, config: config.write_text(config.read_text() + text)


@pytest.mark.parametrize(
    ("damage", "overrides", "message"),
    [
        (lambda root, _: shutil.rmtree(root / "air"), {}, "air/images"),
        (lambda root, _: (root / "street/labels/3.png").unlink(), {}, "3.png: no label"),
        (
            lambda root, _: save(root / "scored/labels/4.png", blocks(0, 3, 32)),
            {},
            "label is 64x32",
        ),
        (lambda root, _: save(root / "street/labels/1.png", blocks(0, 3) + 1), {}, "label value 3"),
        (lambda root, _: (root / "air/images/2.png").write_text(""), {}, "2.png: cannot be read"),
        (lambda root, _: save(root / "air/images/2.jpg", noise(0)), {}, "has the same name"),
        (lambda _, config: config.unlink(), {}, "does not exist"),
        (lambda _, config: config.write_text("- a list"), {}, "not a mapping"),
        (append("TEST:\n  TILE: 3\n"), {}, "TEST.TILE"),
        (append("SOLVER:\n  BASE_LR: 0.1\n"), {}, "SOLVER is given twice"),
        (None, {"MODEL.TIMM.NAME": "levit_128s"}, "lacks one of the stages"),
        (append("SEED: [\n"), {}, "config.yaml"),
        (append("SEED: !!python/object/apply:eval ['1']\n"), {}, "python/object"),
        (append("_BASE_: missing.yaml\n"), {}, "missing.yaml"),
        (None, {"DATASETS.TRAIN": ("gta5_train",)}, "gta5 does not exist"),
        (None, {"DATASETS.TRAIN": ("gta_train",)}, "Did you mean: gta5_train"),
        (None, {"DATASETS.TRAIN": ("air",)}, "has no labels"),
        (None, {"DATASETS.TRAIN": ()}, "DATASETS.TRAIN is empty"),
        (None, {"ADAPTATION.METHODS": ("Distillation",)}, "DISTILLATION.TEACHER"),
        (None, {"MODEL.TIMM.CACHE_FEATURES": True}, "needs MODEL.TIMM.FROZEN"),
        (None, {"MODEL.TIMM.STAGES": (2, 3)}, "needs four stages"),
        (None, {"DATASETS.TARGET": ()}, "DATASETS.TARGET is empty"),
        (None, {"DATASETS.CLASSES": ("boat",)}, "No pixel"),
        (None, {"MODEL.SEM_SEG_HEAD.NUM_CLASSES": 19}, "there are 3 classes"),
        (None, {"MODEL.TIMM.NAME": "resnet7"}, "no model 'resnet7'"),
        (None, {"MODEL.TIMM.WEIGHTS": "missing.pth"}, "MODEL.TIMM.WEIGHTS"),
        (None, {"MODEL.META_ARCHITECTURE": "RetinaNet"}, "such as EAGLE"),
        (None, {"MODEL.WEIGHTS": "missing.pth"}, "missing.pth does not exist"),
        (None, {"ADAPTATION.METHODS": ("Magic",)}, "There are: AST, AdvEnt"),
        (None, {"ADAPTATION.METHODS": ("AST",)}, "MODEL.AST.SIM_LAYER"),
        (None, {"MODEL.AST.SIM_LAYER": "layer2", "MODEL.AST.NORM_LAYER": "layer1"}, "has: conv1"),
        (None, {"ADAPTATION.METHODS": ("DADA",)}, "DEEPLAB.DEPTH"),
        (None, {"ADAPTATION.AST.STAGES": (0.5, 0.2, 0.6)}, "rising list"),
        (None, {"DATASETS.UNSEEN": ("boat",)}, "DATASETS.UNSEEN must be some"),
        (None, {"DATASETS.UNSEEN": ("tree",), "MODEL.PROMPTS.ENABLED": False}, "open vocabulary"),
        (None, {"SOLVER.IMS_PER_BATCH": 1}, "spans no subspace"),
        (None, {"SOLVER.MAX_ITERS": 5}, "SOLVER.MAX_ITERS"),
        (None, {"SOLVER.BASE_LR": -1.0}, "not negative"),
        (None, {"SOLVER.MOMENTUM": 0.5}, "has no effect"),
        (None, {"SEED": "1", "--resume": "x"}, "Put --resume before"),
    ],
)
def test_bad_input_stops_before_the_first_step(
    config_file, root, capsys, damage, overrides, message
):
    if damage:
        damage(root, config_file)
    assert train(config_file, overrides) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith("error: ") and message in printed.err
    assert "iter:" not in printed.out and "Traceback" not in printed.out + printed.err


def test_more_gpus_than_there_are_is_refused(config_file, capsys):
    assert train(config_file, {}, "--num-gpus", "999") == 1
    assert "needs 999 GPUs" in capsys.readouterr().err


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "eagle_d2", "--help"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True)
    assert "check-data" in printed.stdout and "torch" not in printed.stderr
