import csv
import json
import statistics

import pytest
import torch
import yaml
from detectron2.modeling import build_model

from eagle_d2.adaptation import build_methods
from eagle_d2.cli import main
from eagle_d2.data import get_dataset
from eagle_d2.engine import Trainer
from eagle_d2.runtime.settings import flatten
from eagle_d2.sweep import read_sweep

from .helpers import (
    DETAIL_NET,
    RANDOM_WEIGHTS,
    REPOSITORY,
    blocks,
    save,
    words,
    write_paper_datasets,
)

SHIPPED = sorted((REPOSITORY / "sweeps").glob("*.yaml"))


@pytest.fixture
def sweep(config_file, tmp_path):
    def start(content, *flags):
        text = content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        (tmp_path / "table.yaml").write_text(text)
        return main(
            ["sweep", str(tmp_path / "table.yaml"), "--output", str(tmp_path / "out"), *flags]
        )

    return start


def table(rates, seeds=(0, 1)):
    plain = DETAIL_NET | {
        "ADAPTATION.METHODS": [],
        "SOLVER.MAX_ITER": 3,
        "SOLVER.CHECKPOINT_PERIOD": 1,
    }
    overrides = {label: plain | {"SOLVER.BASE_LR": rate} for label, rate in rates.items()}
    return {
        "seeds": list(seeds),
        "groups": [{"configs": {"=tiny": "config.yaml"}, "overrides": overrides}],
    }


def rows(tmp_path):
    with (tmp_path / "out/table.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_sweep_goes_on_where_it_stopped(sweep, tmp_path, monkeypatch):
    steps, run_step = [], Trainer.run_step

    def counted(trainer):
        steps.append(trainer.iter)
        if len(steps) == 5:
            raise KeyboardInterrupt
        run_step(trainer)

    monkeypatch.setattr(Trainer, "run_step", counted)
    content = table({"slow | <b>": 0.001, "quick": 0.02, "quick again": 0.02})
    assert sweep(content) == 130
    assert [row["seeds"] for row in rows(tmp_path)] == ["1", "0", "0"]
    assert sweep(content) == sweep(content) == 0
    assert steps == [0, 1, 2, 0, 1, 1, 2, 0, 1, 2, 0, 1, 2]

    slow, quick, again = rows(tmp_path)
    scores = [
        json.loads((tmp_path / "out" / folder / "results.json").read_text())["sem_seg"]["mIoU"]
        for folder in quick["folders"].split()
    ]
    mean, spread = statistics.mean(scores), abs(scores[0] - scores[1]) / 2**0.5
    assert (quick["mIoU mean"], quick["mIoU sd"]) == (f"{mean:.2f}", f"{spread:.2f}") and spread
    assert again["folders"] == quick["folders"] and slow["row"] == "'=tiny, slow | <b>"
    page = (tmp_path / "out/table.md").read_text()
    assert f"{mean:.1f} ± {spread:.1f}" in page and r"slow \| \<b\>" in page

    steps.clear()
    assert sweep(table({"slow": 0.001, "quick": 0.03}, [0]), "--only", "quick") == 0
    assert steps == [0, 1, 2] and rows(tmp_path)[0]["seeds"] == "1"


def test_a_failed_run_does_not_stop_the_rest(sweep, tmp_path, capsys):
    assert sweep(table({"wild": 1e30, "tame": 0.001}, [0])) == 1
    assert "wild, seed 0: " in capsys.readouterr().err
    assert [row["seeds"] for row in rows(tmp_path)] == ["0", "1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("- a", "must be a mapping"),
        ("seed: 1", "has the key 'seed'"),
        ("groups: [{configs: {a: config.yaml}, seeds: 3}]", "`seeds` must be a list"),
        ("groups: [{configs: {a: none.yaml}}]", "row 'a': The config file"),
        ("groups: [{configs: {a: config.yaml}}, {configs: {a: config.yaml}}]", "two rows called"),
        (
            "groups: [{configs: {a: config.yaml}, overrides: {b: {SEED: 1}}}]",
            "which the sweep sets",
        ),
        ("groups: [{configs: {a: config.yaml}, overrides: {b: {SOLVER.LR: 1}}}]", "row 'a, b'"),
        ("groups: !!python/object/apply:eval ['1']", "python/object"),
        (table({"a": 0.1}, range(2001)), "more than 2000 runs"),
    ],
)
def test_a_bad_file_stops_before_any_run(sweep, tmp_path, capsys, content, message):
    assert sweep(content) == 1
    error = capsys.readouterr().err
    assert "table.yaml" in error and message in error and not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def built():
    """What has been built. Many rows share their network or their methods."""
    return set()


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_every_shipped_row_builds(path, root, tmp_path, built):
    write_paper_datasets(root)
    for row in read_sweep(
        path, tmp_path, words(RANDOM_WEIGHTS | {"MODEL.PROMPTS.CLIP_MODEL": "tiny-vit"})
    ).rows:
        cfg = row.runs[0].cfg
        views = {get_dataset(name).view for name in cfg.DATASETS.TRAIN}
        assert views == ({"drone"} if "Supervised" in row.label else {"car"})
        with torch.device("meta"):
            assert tuple(build_methods(cfg)) == cfg.ADAPTATION.METHODS
        if (network := repr(flatten(cfg.MODEL))) not in built:
            built.add(network)
            assert type(build_model(cfg)).__name__ == cfg.MODEL.META_ARCHITECTURE


def test_there_is_a_sweep_for_each_table_of_the_paper(tmp_path):
    counts = [len(read_sweep(f"table_{number}", tmp_path).rows) for number in range(1, 9)]
    assert counts == [14, 8, 24, 31, 30, 24, 9, 6]


@pytest.fixture
def steps(monkeypatch):
    done, run_step = [], Trainer.run_step
    monkeypatch.setattr(Trainer, "run_step", lambda own: done.append(own.iter) or run_step(own))
    return done


def test_changed_labels_are_noticed(sweep, steps, root, tmp_path):
    content = table({"a": 0.01}, [0])
    assert sweep(content) == 0
    (first,) = rows(tmp_path)
    label = root / "street/labels/0.png"
    label.write_bytes(label.read_bytes())  # as a copy of the data would be
    root.rename(tmp_path / "unmounted")
    assert sweep(content, "--dry-run") == 0 and rows(tmp_path) == [first]
    (tmp_path / "unmounted").rename(root)
    assert sweep(content) == 0 and rows(tmp_path) == [first] and len(steps) == 3

    save(root / "scored/labels/0.png", blocks(99, 3))
    assert sweep(content, "--dry-run") == 0 and rows(tmp_path)[0]["seeds"] == "0"
    assert sweep(content) == 0 and len(steps) == 3
    assert rows(tmp_path)[0]["mIoU mean"] != first["mIoU mean"]

    save(label, blocks(99, 3))
    assert sweep(content) == sweep(content) == 0 and len(steps) == 6
    assert (tmp_path / "out" / f"{first['folders']}-outdated-1/model_final.pth").is_file()


def test_a_table_keeps_the_rows_of_other_overrides(sweep, steps, tmp_path):
    content = table({"a": 0.01}, [0])
    assert sweep(content, "--set", "SOLVER.MAX_ITER", "1", "--set", "MODEL.DEVICE", "cpu") == 0
    (short,) = rows(tmp_path)
    assert (short["seeds"], short["overrides"]) == ("1", "SOLVER.MAX_ITER 1")
    assert sweep(content, "--dry-run", "--set", "SOLVER.MAX_ITER", "2") == 0
    assert sweep(content, "--dry-run") == 0 and steps == [0]
    kept, plain = rows(tmp_path)
    assert kept == short and (plain["seeds"], plain["overrides"]) == ("0", "")
    assert "a, with SOLVER.MAX_ITER 1 | scored | 1 of 1" in (tmp_path / "out/table.md").read_text()
