"""A real GPU against the CPU, and `make gpu`. Without a GPU, the `cpu` cases check the tests."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from benchmarks import gpu
from benchmarks.inputs import town_frame
from eagle_d2 import Predictor, Trainer
from eagle_d2.networks import network

from .helpers import DETAIL_NET, REPOSITORY, configure, map_ids, pixels, save, write_map

FAST = "street_to_uavid/fast"
EXACT = {"SOLVER.AMP.ENABLED": False}


@pytest.fixture(scope="module")
def town():
    return town_frame(0, 270, 480).image


@pytest.mark.parametrize("mixed, agreement", [(False, 0.998), (True, 0.98)])
def test_a_released_model_gives_the_exact_masks(town, device, mixed, agreement):
    tiles = {"TEST.TILE_SIZE": 256}
    exact = Predictor(FAST, 1.2, tiles | EXACT | {"MODEL.DEVICE": "cpu"})(town)
    settings = tiles | {"SOLVER.AMP.ENABLED": mixed, "MODEL.DEVICE": device.type}
    assert len(np.unique(exact)) > 2
    assert (Predictor(FAST, 1.2, settings)(town) == exact).mean() > agreement


def test_a_job_gives_the_exact_masks(predict, town, tmp_path, device):
    for index in range(4):
        save(tmp_path / f"in/{index}.png", np.roll(town, 50 * index, 1))
    write_map(tmp_path / "in/map.tif", np.tile(town, (1, 5, 1)), pixel=0.05, tiled=True)
    options = [tmp_path / "in", "--set", "SOLVER.AMP.ENABLED", False, "--set", "MODEL.DEVICE"]
    assert predict(*options, device) == predict(*options, "cpu", output="exact") == 0
    for name, read in [*((f"{index}.png", pixels) for index in range(4)), ("map.tif", map_ids)]:
        given, exact = (read(tmp_path / folder / "ids" / name) for folder in ("out", "exact"))
        assert (given == exact).mean() > 0.99


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_training_in_16_bits_learns(config_file, monkeypatch, device, dtype):
    if device.type == "cuda" and dtype == torch.bfloat16 != network.fast_dtype(device):
        dtype = torch.float16  # an older GPU
    monkeypatch.setattr(network, "fast_dtype", lambda _: dtype)
    settings = {
        "MODEL.DEVICE": device,
        "MODEL.TIMM.STAGES": (0,),
        "SOLVER.AMP.ENABLED": True,
        "SOLVER.MAX_ITER": 30,
        "SOLVER.WARMUP_ITERS": 0,
        "SOLVER.BASE_LR": 0.02,
        "INPUT.CROP.SIZE": (32, 32),
    }
    trainer = Trainer(configure(config_file, DETAIL_NET | settings))
    assert trainer.solver.scaler.is_enabled() == (dtype == torch.float16)
    assert trainer.train()["sem_seg"]["mIoU"] > 70


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_the_command_fails_without_a_gpu():
    command = [sys.executable, "-m", "benchmarks", "--gpu"]
    ended = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert ended.returncode == 1 and "finds no NVIDIA GPU" in ended.stderr and not ended.stdout


@pytest.mark.parametrize(
    "body, met", [("pass", True), ("assert False", False), ("pytest.skip()", False)]
)
def test_only_tests_that_have_run_count(tmp_path, monkeypatch, body, met):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    source = f"import pytest\ndef test_{gpu.DEVICE.type}(): {body}\ndef test_else(): assert False"
    (tmp_path / "test_one.py").write_text(source)
    (row,) = gpu.device_tests(tmp_path)
    assert (row.ours, row.met) == (f"{int(met)} of 1 pass", met)
