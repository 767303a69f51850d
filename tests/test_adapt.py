"""`eagle-d2 adapt`: what it learns from, what it measures, and what it leaves behind."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from detectron2.modeling import build_model
from PIL import Image
from safetensors.torch import save_file
from torch.testing import assert_close

from eagle_d2.adaptation.distillation import Teacher
from eagle_d2.checkpoint import save_checkpoint
from eagle_d2.cli import main
from eagle_d2.data import Frame, LabelFormat, trained_classes
from eagle_d2.engine import Trainer
from eagle_d2.engine.adapt_check import by_mirror
from eagle_d2.engine.adapt_frames import split_frames
from eagle_d2.runtime import Predictor, read_weights
from eagle_d2.runtime.release_format import write_release
from eagle_d2.runtime.settings import portable_settings
from eagle_d2.storage import checksum

from .helpers import (
    COLOURS,
    DETAIL_NET,
    FROZEN_VIT,
    IMAGE,
    LABELS,
    SAMPLES,
    blocks,
    configure,
    save,
    write_video,
)

TRAINED = SAMPLES / "release_2.safetensors"  # it has learned the colours, and teaches itself


def distilling(teacher):
    return {
        "ADAPTATION.METHODS": ("Distillation",),
        "ADAPTATION.DISTILLATION.TEACHER": teacher,
        "DATASETS.TRAIN": (),
    }


def write_student(config_file, path, teacher):
    cfg = configure(config_file, DETAIL_NET | distilling(teacher))
    save_checkpoint(path, cfg, build_model(cfg), {})
    return path


@pytest.fixture
def student(config_file, colour_model, tmp_path):
    """Untrained, so it has much to learn from its teacher."""
    return write_student(config_file, tmp_path / "student.pth", colour_model)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out/adapted.safetensors"


@pytest.fixture
def adapt(config_file, root, output, tmp_path, monkeypatch):
    monkeypatch.setenv("EAGLE_D2_CACHE", str(tmp_path / "cache"))

    def call(model, settings=None, target=root / "air"):
        pairs = [word for pair in (settings or {}).items() for word in ("--set", *pair)]
        arguments = ["adapt", "--model", model, "--target", target, "--output", output, *pairs]
        status = main([*map(str, arguments), "--overwrite"])
        assert not list((tmp_path / "cache/adapting").iterdir())
        return status

    return call


def test_a_student_gains_and_keeps_its_statistics(
    adapt, student, output, root, capsys, caplog, monkeypatch
):
    biases, train = [], Trainer.train
    monkeypatch.setattr(
        Trainer, "train", lambda own: (train(own), biases.append(own.model.classifier.bias.clone()))
    )
    (root / "air/empty.jpg").touch()
    (root / "air/cut.mp4").write_text("no video")
    save(root / "air/lens cap.png", IMAGE // 100)
    write_video(root / "air/flight.mp4", [COLOURS[blocks(seed, 3)] for seed in range(5)])
    assert adapt(student, {"SOLVER.MAX_ITER": 40, "SOLVER.BASE_LR": 0.01}) == 0
    said = re.search(r"On 2 held-out .* from (\S+) to (\S+) mIoU", capsys.readouterr().out)
    assert float(said[2]) > float(said[1]) + 30 and said[0] in output.with_suffix(".md").read_text()
    for cause in ("empty.jpg: cannot be read", "cut.mp4: cannot be read", "lens cap.png: is blank"):
        assert cause in caplog.text
    assert (Predictor(output)(IMAGE) == LABELS).mean() > 0.8
    before, after = (read_weights(path).tensors for path in (student, output))
    assert_close(after["classifier.bias"], (before["classifier.bias"] + biases[0]) / 2)
    statistics = [name for name in before if "running_" in name]
    assert any(name.startswith("detail.") for name in statistics)
    assert all(torch.equal(before[name], after[name]) for name in statistics)


@pytest.mark.parametrize("is_student", [False, True])
def test_a_model_that_got_worse_is_not_written(adapt, colour_model, output, capsys, is_student):
    ruinous = {"SOLVER.MAX_ITER": 3, "SOLVER.BASE_LR": 3.0, "SOLVER.WARMUP_ITERS": 0}
    assert adapt(TRAINED, ruinous | (distilling(colour_model) if is_student else {})) == 0
    said = capsys.readouterr().out
    assert "No gain could be shown" in said and ("teacher" if is_student else "mirrored") in said
    assert Predictor(output).fingerprint() == Predictor(TRAINED).fingerprint()


def test_a_student_without_its_teacher_teaches_itself(adapt, config_file, tmp_path, capsys):
    options = {"DATASETS.TARGET_OPTIONS": [{"NAME": "air", "WEIGHT": 0.5}]}
    cfg = configure(config_file, DETAIL_NET | distilling("output/elsewhere") | options)
    save_checkpoint(tmp_path / "orphan.pth", cfg, build_model(cfg), {})
    assert adapt(tmp_path / "orphan.pth", {"SOLVER.MAX_ITER": 2}) == 0
    assert "mirrored" in capsys.readouterr().out


def test_too_little_footage_changes_nothing(adapt, output, tmp_path, capsys):
    (tmp_path / "empty.jpg").touch()
    assert adapt(TRAINED, target=tmp_path / "empty.jpg") == 1 and not output.exists()
    assert "empty.jpg: cannot be read" in capsys.readouterr().err
    assert adapt(TRAINED, target=save(tmp_path / "dark.png", IMAGE // 8)) == 0
    assert "It takes two frames" in capsys.readouterr().out
    assert_close(read_weights(output).tensors, read_weights(TRAINED).tensors, atol=0, rtol=0)


def test_a_steadier_model_must_also_keep_its_masks():
    shaky, blank = np.roll(LABELS, 1, 1), np.zeros_like(LABELS)
    before = [LABELS], [shaky]
    assert by_mirror(before, ([LABELS], [LABELS])).helped
    assert not by_mirror(before, before).helped
    assert not by_mirror(before, ([blank], [blank])).helped
    assert not by_mirror(before, ([2 - LABELS], [2 - LABELS])).helped


@pytest.mark.parametrize(("count", "sizes"), [(2, (1, 1)), (10, (8, 2)), (300, (40, 8))])
def test_held_out_frames_are_not_learned(count, sizes):
    learned, held_out = split_frames([Path(str(index)) for index in range(count)], 40)
    assert (len(set(learned)), len(set(held_out))) == sizes and not set(learned) & set(held_out)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", [(Teacher, "masks"), (Trainer, "run_step")])
def test_an_interruption_leaves_nothing(
    adapt, student, output, monkeypatch, capsys, number, moment
):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
    proceed = getattr(*moment)
    monkeypatch.setattr(*moment, lambda *own: os.kill(os.getpid(), number) or proceed(*own))
    assert adapt(student) == 128 + number and not list(output.parent.iterdir())
    said = capsys.readouterr().err
    assert f"Stopped before {output} was finished" in said and "--resume" not in said


def test_a_teacher_takes_its_backbone_from_a_file(adapt, config_file, root, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    backbone, teacher = tmp_path / "backbone.safetensors", tmp_path / "teacher.safetensors"
    save_file(timm.create_model("test_vit").state_dict(), backbone)
    offline = {"MODEL.TIMM.WEIGHTS": backbone}
    cfg = configure(config_file, FROZEN_VIT | offline)
    model = build_model(cfg)
    public = model.published_tensors()
    description = {
        "classes": model.classes.names,
        "settings": portable_settings(cfg),
        "public_checksums": {"backbone": checksum(public), "clip": None},
    }
    head = {name: tensor for name, tensor in model.state_dict().items() if name not in public}
    write_release(teacher, head, description)

    # In training, a student with the same backbone shares its file.
    cfg = configure(config_file, FROZEN_VIT | offline | distilling(teacher))
    assert Teacher(cfg).masks([str(root / "air/images/0.png")])[0].is_file()
    # In adapting, a student that holds its own backbone passes the file on.
    student = write_student(config_file, tmp_path / "student.pth", teacher)
    assert adapt(student, {"SOLVER.MAX_ITER": 1}) == 1
    assert adapt(student, {"SOLVER.MAX_ITER": 1} | offline) == 0


def test_a_teachers_mask_fits_a_turned_photo(config_file, colour_model, tmp_path):
    exif, path = Image.Exif(), str(tmp_path / "a.png")
    exif[0x0112] = 3
    Image.fromarray(IMAGE).save(path, exif=exif)
    cfg = configure(config_file, distilling(colour_model))
    (mask,) = Teacher(cfg).masks([path])
    classes = trained_classes(cfg)
    image, labels = Frame(path, str(mask), LabelFormat.from_names(classes.names)).read(classes)
    assert (COLOURS[labels] == image).all()
