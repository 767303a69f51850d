import functools
import math

import pytest

from eagle_d2.data import get_dataset, town
from eagle_d2.engine import run
from eagle_d2.runtime.settings import flatten

from .helpers import (
    CONFIGS,
    RANDOM_WEIGHTS,
    configure,
    logged_metrics,
    write_paper_datasets,
)

RUNNABLE = sorted(CONFIGS.glob("*/**/*.yaml"))
# The sweeps' test builds the others, which differ from these in their data.
PAPER_SIZE = sorted(
    {*CONFIGS.glob("gta5_to_uavid/*.yaml"), *CONFIGS.glob("[sb][yd]*/eagle_r101.yaml")}
)


def name(path):
    return str(path.relative_to(CONFIGS))


@pytest.mark.parametrize("path", RUNNABLE, ids=name)
def test_only_supervised_configs_train_on_drone_labels(path):
    cfg = configure(path)
    datasets = cfg.DATASETS
    views = {get_dataset(dataset).view for dataset in datasets.TRAIN}
    assert views == {"drone"} if "supervised" in path.stem else views <= {"car"}
    assert "supervised" not in cfg.ADAPTATION.DISTILLATION.TEACHER + cfg.MODEL.WEIGHTS
    assert all(len(set(names)) == len(names) for names in (datasets.TRAIN, datasets.TARGET))
    assert not set(datasets.TEST) & {*datasets.TRAIN, *datasets.TARGET}


def test_source_only_differs_from_eagle_in_its_method_alone():
    eagle, baseline = (
        flatten(configure(CONFIGS / f"street_to_uavid/{stem}.yaml"))
        for stem in ("eagle", "source_only")
    )
    assert {key for key in eagle if eagle[key] != baseline[key]} == {
        "ADAPTATION.METHODS",
        "OUTPUT_DIR",
    }


@pytest.mark.parametrize(
    "method",
    [
        "advent",
        "sac",
        "proda",
        "bimal",
        "daformer",
        "mic",
        "crovia",
        "polar",
        "eagle_regions",
        "eagle_paper",
    ],
)
def test_baselines_have_the_network_data_and_budget_of_source_only(method):
    own, plain = (
        flatten(configure(CONFIGS / f"street_to_uavid/baselines/{stem}.yaml"))
        for stem in (method, "source_only")
    )
    changed = {key for key in own if own[key] != plain[key]} - {"OUTPUT_DIR"}
    assert changed and all(key.startswith(("ADAPTATION.", "TEST.POLAR")) for key in changed)


@pytest.mark.parametrize("path", PAPER_SIZE, ids=name)
def test_paper_size_networks_step_and_score(path, root, tmp_path):
    write_paper_datasets(root)
    small_inputs = {
        "INPUT.CROP.SIZE": (64, 64),
        "INPUT.MIN_SIZE_TRAIN": (64, 96),
        "INPUT.MIN_SIZE_TARGET": (64, 96),
        "INPUT.MIN_SIZE_TEST": 64,
        "SOLVER.IMS_PER_BATCH": 2,
        "SOLVER.MAX_ITER": 1,
        "TEST.EVAL_PERIOD": 0,
        "ADAPTATION.SELF_TRAINING.THRESHOLD": 0.0,
        "DATALOADER.NUM_WORKERS": 0,
        "OUTPUT_DIR": tmp_path / "run",
    }
    results = run(configure(path, RANDOM_WEIGHTS | small_inputs))
    (tmp_path / "run/model_final.pth").unlink()  # a gigabyte
    metrics = logged_metrics(tmp_path / "run")
    losses = ["loss_pseudo"] if path.stem == "best" else ["loss_class"]
    losses += ["loss_geo_image", "loss_geo_prompt"] if path.stem.startswith("eagle") else []
    assert all(0 < metrics[key] < math.inf for key in (*losses, "gradient_norm"))
    assert 0 <= results["sem_seg"]["mIoU"] <= 100


def test_the_demo_needs_no_data(root, tmp_path, monkeypatch):
    scenes = functools.cache(town.render_view)  # all 324 would take a minute
    monkeypatch.setattr(town, "render_view", lambda seed, view: scenes(seed % 8, view))
    monkeypatch.setenv("EAGLE_D2_CACHE", str(tmp_path / "cache"))
    short = {"SOLVER.MAX_ITER": 2, "OUTPUT_DIR": tmp_path / "run", "INPUT.MIN_SIZE_TEST": 64}
    results = run(configure(CONFIGS / "demo/eagle.yaml", RANDOM_WEIGHTS | short))
    classes = ("road", "building", "car", "tree", "terrain", "person", "other")
    assert {f"IoU-{name}" for name in classes} < results["sem_seg"].keys()
    assert (tmp_path / "run/predictions.png").is_file() and not any(root.iterdir())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_configs_as_windows_saves_them(config_file, encoding):
    expected = configure(config_file)
    config_file.write_text("# café\n" + config_file.read_text(), encoding, newline="\r\n")
    assert configure(config_file) == expected


def test_a_packaged_base_and_whole_numbers_for_fractions(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("_BASE_: street_to_uavid/self_trained\nSOLVER:\n  WEIGHT_DECAY: 0\n")
    cfg = configure(path, {"SOLVER.BASE_LR": 1})
    assert repr((cfg.SOLVER.WEIGHT_DECAY, cfg.SOLVER.BASE_LR)) == "(0.0, 1.0)"
    assert cfg.DATASETS.TRAIN and cfg.MODEL.TIMM.FROZEN  # the second is from its own base
    (tmp_path / "street_to_uavid").mkdir()
    (tmp_path / "street_to_uavid/self_trained").write_text("SEED: 7")
    assert configure(path).SEED == 7
