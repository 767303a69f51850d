"""Runs that are killed, stopped or out of disk space."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import torch
from filelock import FileLock
from torch.testing import assert_close

from eagle_d2.adaptation import ADAPTATION_REGISTRY
from eagle_d2.checkpoint import find_checkpoints
from eagle_d2.engine import Trainer, hooks
from eagle_d2.errors import InputError
from eagle_d2.evaluation import Scores
from eagle_d2.runtime.checkpoint_format import read_checkpoint
from eagle_d2.storage import cached_tensors, write_json

from .helpers import (
    DETAIL_NET,
    FROZEN_VIT,
    METHOD_NEEDS,
    blocks,
    configure,
    final_weights,
    quick_processes,
    save,
    train,
    words,
)

CACHED = {"MODEL.TIMM.CACHE_FEATURES": True, "DATALOADER.CROP_POOL": 6}


def resumes_exactly(config_file, run, overrides, monkeypatch, steps):
    """From each of these steps, in turn."""
    monkeypatch.setattr(hooks, "_KEPT_CHECKPOINTS", 99)
    overrides = overrides | {
        "SOLVER.MAX_ITER": 7,
        "SOLVER.CHECKPOINT_PERIOD": 1,
        "DATASETS.TEST": (),
    }

    def trained():
        trainer = Trainer(configure(config_file, overrides))
        trainer.resume_or_load()
        trainer.train()
        return trainer.start_iter, final_weights(run)

    _, unbroken = trained()
    for step in steps:
        for path in find_checkpoints(run)[: 7 - step]:
            path.unlink()
        start, weights = trained()
        assert start == step
        assert_close(weights, unbroken, rtol=0, atol=0)


@pytest.mark.parametrize("method", [name for name, _ in ADAPTATION_REGISTRY])
@pytest.mark.parametrize(
    ("network", "steps"),
    [({}, [4]), (FROZEN_VIT | CACHED, range(1, 7))],
    ids=["EAGLE", "DetailNet"],
)
def test_every_method_resumes_bit_for_bit(
    config_file, colour_model, tmp_path, monkeypatch, method, network, steps
):
    overrides = (
        network
        | METHOD_NEEDS.get(method, {})
        | {
            "MODEL.PROMPTS.CLIP_MODEL": "tiny-vit",
            "ADAPTATION.METHODS": (method,),
            "ADAPTATION.DISTILLATION.TEACHER": colour_model,
            "ADAPTATION.SELF_TRAINING.START": 0.3,
            "ADAPTATION.SELF_TRAINING.THRESHOLD": 0.0,
            "ADAPTATION.CROSS_VIEW.MEMORY_BANK": 10,
            "ADAPTATION.AST.STAGES": (0.15, 0.43, 0.72),
        }
    )
    resumes_exactly(config_file, tmp_path / "run", overrides, monkeypatch, steps)


@pytest.mark.parametrize("network", ["FreeSeg", "DenseCLIP"])
def test_learned_prompts_resume_bit_for_bit(config_file, tmp_path, monkeypatch, network):
    overrides = {
        "MODEL.META_ARCHITECTURE": network,
        "MODEL.PROMPTS.CLIP_MODEL": "tiny-vit",
        "MODEL.DENSE_CLIP.HIDDEN_DIM": 16,
        "ADAPTATION.METHODS": ("CrossView", "SAC"),
        "DATALOADER.NUM_WORKERS": 1,
    }
    resumes_exactly(config_file, tmp_path / "run", overrides, monkeypatch, [1, 5])


def test_a_damaged_checkpoint_gives_way_to_the_one_before(config_file, tmp_path):
    overrides, run = {"SOLVER.MAX_ITER": 5, "SOLVER.CHECKPOINT_PERIOD": 1}, tmp_path / "run"
    assert train(config_file, overrides) == 0
    unbroken = final_weights(run)
    final, newest, _ = find_checkpoints(run)
    final.unlink()
    damaged = bytearray(newest.read_bytes())
    damaged[len(damaged) // 2 : len(damaged) // 2 + 200] = b"\1" * 200
    newest.write_bytes(damaged)
    assert train(config_file, overrides, "--resume") == 0
    assert_close(final_weights(run), unbroken, rtol=0, atol=0)
    assert "Falling back" in (run / "log.txt").read_text()


def test_a_resume_names_other_crops_and_other_frames(config_file, root, capsys):
    assert train(config_file) == 0
    (root / "air/images/0.png").unlink()
    assert train(config_file, {"DATALOADER.CROP_POOL": 3}, "--resume") == 1
    error = capsys.readouterr().err
    assert "CROP_POOL was 0 and is now 3" in error and "TARGET had 5 frames and now has 4" in error


def test_a_resume_notices_other_labels_but_takes_moved_ones(config_file, root, capsys):
    overrides = DETAIL_NET | {"DATASETS.TEST": ()}
    assert train(config_file, overrides) == 0
    shutil.copytree(root / "street", root / "moved", copy_function=shutil.copyfile)
    shutil.rmtree(root / "street")
    config_file.write_text(config_file.read_text().replace("street/", "moved/"))
    assert train(config_file, overrides, "--resume") == 0
    save(root / "moved/labels/2.png", 2 - blocks(2, 3))
    assert train(config_file, overrides, "--resume") == 1
    assert "the labels or images of DATASETS.TRAIN have changed" in capsys.readouterr().err


def test_the_best_checkpoint_outlasts_a_resume(config_file, tmp_path, monkeypatch):
    run, by_step = tmp_path / "run", {1: 30.0, 2: 50.0, 3: 40.0, 4: 45.0}
    overrides = DETAIL_NET | {"SOLVER.MAX_ITER": 4, "SOLVER.CHECKPOINT_PERIOD": 1}
    overrides["TEST.EVAL_PERIOD"] = 1
    monkeypatch.setattr(hooks, "_KEPT_CHECKPOINTS", 99)
    monkeypatch.setattr(Scores, "mean_iou", lambda *_, **__: by_step[len(find_checkpoints(run))])

    def best():
        record = json.loads((run / "results.json").read_text())["run"]["best"]
        assert read_checkpoint(run / record["file"])["training"]["steps_done"] == record["steps"]
        return record["steps"], record["mIoU"], record["chosen_on"]

    assert train(config_file, overrides) == 0 and best() == (2, 50, ["scored"])
    weights = [read_checkpoint(run / f"model_{name}.pth")["model"] for name in ("best", "0000001")]
    assert_close(*weights, rtol=0, atol=0)
    assert all(
        "chosen on scored" in (run / name).read_text() for name in ("log.txt", "report.html")
    )
    assert (run / "last_checkpoint").read_text() == "model_final.pth"
    (run / "model_final.pth").unlink()
    assert train(config_file, overrides, "--resume") == 0 and best() == (2, 50, ["scored"])
    assert train(config_file, overrides | {"DATASETS.TEST": ("street",)}, "--resume") == 0
    assert best() == (4, 45, ["street"])


def wait_for(condition, alive):
    deadline = time.monotonic() + 120
    while not condition():
        assert alive() and time.monotonic() < deadline
        time.sleep(0.0005)


def resume_in(environment, config_file, overrides):
    os.environ.update(environment)
    torch.set_num_threads(1)
    sys.exit(train(config_file, overrides, "--resume"))


def test_twenty_kills_change_nothing(config_file, tmp_path):
    context = quick_processes()
    overrides = (
        DETAIL_NET
        | METHOD_NEEDS["AST"]
        | {
            "ADAPTATION.METHODS": ("AST", "AdvEnt", "SAC", "CrossView"),
            "ADAPTATION.CROSS_VIEW.MEMORY_BANK": 10,
            "SOLVER.IMS_PER_BATCH": 2,
            "SOLVER.MAX_ITER": 60,
            "SOLVER.CHECKPOINT_PERIOD": 1,
        }
    )

    def start(directory):
        settings = overrides | {"OUTPUT_DIR": directory}
        process = context.Process(target=resume_in, args=(dict(os.environ), config_file, settings))
        process.start()
        return process

    run, generator, during_saves = tmp_path / "run", random.Random(0), 0
    for kill in range(20):
        earlier, process = set(find_checkpoints(run)), start(run)
        if kill % 5:  # the others are killed while they start
            wait_for(lambda: set(find_checkpoints(run)) - earlier, process.is_alive)  # noqa: B023
        time.sleep(generator.uniform(0, 0.08))
        if kill % 5 in (1, 3):
            wait_for(lambda: any(run.glob(".partial-*.pth")), process.is_alive)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        during_saves += kill % 5 > 0 and any(run.glob(".partial-*.pth"))
    for directory in (run, tmp_path / "unbroken"):
        (process := start(directory)).join()
        assert process.exitcode == 0
    assert_close(final_weights(run), final_weights(tmp_path / "unbroken"), rtol=0, atol=0)
    assert during_saves >= 2 and not any(run.glob(".partial-*"))
    assert "Falling back" not in (run / "log.txt").read_text()


def interrupted(program, config_file, interrupt, *flags, workers=1):
    """The exit status and errors of an endless run, once `interrupt` has had its process."""
    overrides = DETAIL_NET | {"SOLVER.MAX_ITER": 100_000, "DATALOADER.NUM_WORKERS": workers}
    command = [sys.executable, *program, "train", "--config-file", config_file, *flags]
    with subprocess.Popen(
        [*command, *words(overrides)], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        metrics = config_file.parent / "run/metrics.json"
        try:
            wait_for(
                lambda: metrics.exists() and metrics.stat().st_size, lambda: process.poll() is None
            )
            interrupt(process)
            error = process.communicate(timeout=60)[1]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert "Traceback" not in error
    return process.returncode, error


def assert_saved(run, error):
    (saved,) = find_checkpoints(run)
    last_step = read_checkpoint(saved)["training"]["steps_done"] - 1
    assert error.count(f"Stopped after step {last_step},") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_saves_the_step(config_file, tmp_path, number):
    status, error = interrupted(
        ["-m", "eagle_d2"], config_file, lambda process: os.killpg(process.pid, number)
    )
    assert status == 128 + number
    assert_saved(tmp_path / "run", error)


# Detectron2's launcher, with gloo and two processes on a CPU in place of NCCL and two GPUs.
TWO_RANKS = """
import sys, torch
from detectron2 import engine
from eagle_d2.cli import main

def rank_on_a_cpu(rank, work, args):
    torch.distributed.init_process_group("gloo", f"file://{__file__}.meet", rank=rank, world_size=2)
    work(*args)

if __name__ == "__main__":
    torch.cuda.device_count = lambda: 2
    spawn = torch.multiprocessing.spawn
    engine.launch = lambda work, *_, args, timeout: spawn(rank_on_a_cpu, (work, args), 2)
    sys.exit(main())
"""


def test_a_signal_to_the_launcher_waits_for_its_processes(config_file, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (script := tmp_path / "two.py").write_text(TWO_RANKS)
    status, error = interrupted(
        [script], config_file, subprocess.Popen.terminate, "--num-gpus", "2", workers=0
    )
    assert status == 128 + signal.SIGTERM
    assert_saved(tmp_path / "run", error)


def test_a_frame_that_a_worker_misses_ends_the_run(config_file, root):
    frame = root / "air/images/3.png"
    status, error = interrupted(["-m", "eagle_d2"], config_file, lambda _: frame.unlink())
    assert status == 1 and f"error: {frame}: cannot be read" in error


def test_a_full_disk_leaves_the_last_good_files(config_file, tmp_path):
    trainer, run = Trainer(configure(config_file, DETAIL_NET)), tmp_path / "run"
    trainer.train()
    before = {path: path.read_bytes() for path in run.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for write in (
        lambda: trainer.save(run / "model_final.pth"),
        lambda: write_json(run / "results.json", ["a"] * 50_000),
        lambda: cached_tensors("test", 0, lambda: {"zeros": torch.zeros(50_000)}),
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            with pytest.raises(InputError, match=r"could not be written.*File too large"):
                write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_weights_that_are_not_finite_are_never_saved(config_file, tmp_path):
    trainer = Trainer(configure(config_file, DETAIL_NET))
    trainer.model.classifier.bias.data[1] = torch.inf
    with pytest.raises(InputError, match=r"not finite:\n  classifier\.bias"):
        trainer.save(tmp_path / "model.pth")
    assert not (tmp_path / "model.pth").exists()


def test_a_second_run_in_one_folder_is_refused(config_file, tmp_path, capsys):
    with FileLock(tmp_path / "run/.lock"):
        assert train(config_file, DETAIL_NET) == train(config_file, DETAIL_NET, "--resume") == 1
    assert capsys.readouterr().err.count("Another `train` is writing") == 2
    assert train(config_file, DETAIL_NET) == train(config_file, DETAIL_NET, "--resume") == 0
