"""Files that earlier releases wrote still open, whole. A sample is never written again."""

import json
import shutil

import numpy as np
import pytest
from safetensors import safe_open

from eagle_d2 import Predictor, add_eagle_config
from eagle_d2.errors import InputError
from eagle_d2.model_zoo import config_of
from eagle_d2.model_zoo.release import release
from eagle_d2.runtime import checkpoint_format, read_weights, release_format
from eagle_d2.runtime.settings import IMPLIED, portable_settings
from eagle_d2.runtime.zoo import read_index, released_file

from .helpers import COLOURS, DETAIL_NET, SAMPLE_RUN, SAMPLES, blocks, scores, train


def test_the_current_formats_have_samples():
    assert (SAMPLES / f"checkpoint_{checkpoint_format.FORMAT_VERSION}.pth").is_file()
    assert (SAMPLES / f"release_{release_format.FORMAT_VERSION}.safetensors").is_file()


@pytest.mark.parametrize(
    "path", sorted(set(SAMPLES.iterdir()) - set(SAMPLES.glob("*.sql"))), ids=lambda path: path.name
)
def test_a_sample_still_predicts(path):
    predictor, labels = Predictor(path), blocks(7, 3)
    assert predictor.classes == ("road", "tree", "other")
    assert (predictor(COLOURS[labels].astype(np.uint8)) == labels).mean() > 0.9


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.safetensors")), ids=lambda path: path.name)
def test_no_stored_setting_is_lost(path):
    """A key that is renamed or removed needs a migration."""
    weights = read_weights(path)
    now = portable_settings(config_of(weights))
    assert {key: now[key] for key in weights.settings} == weights.settings


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.pth")), ids=lambda path: path.name)
def test_a_sample_checkpoint_still_resumes(config_file, tmp_path, path):
    (tmp_path / "run").mkdir()
    shutil.copy(path, tmp_path / "run/model_0000059.pth")
    assert train(config_file, SAMPLE_RUN, "--resume") == 0
    assert "Resuming from" in (tmp_path / "run/log.txt").read_text()
    assert scores(tmp_path / "run")["mIoU"] > 80


def stored_settings(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["eagle_d2"])["settings"]


@pytest.mark.parametrize("name", read_index())
def test_a_zoo_file_holds_every_setting(name):
    """With those that are implied, as a file is never rewritten for a new key."""
    stored = stored_settings(released_file(name))
    assert read_weights(name).settings == IMPLIED | stored and stored.keys() <= IMPLIED.keys()


def test_a_new_file_holds_every_setting_itself(config_file, tmp_path):
    assert train(config_file, DETAIL_NET | {"ADAPTATION.METHODS": (), "DATASETS.TEST": ()}) == 0
    release(tmp_path / "run", tmp_path / "new.safetensors")
    assert stored_settings(tmp_path / "new.safetensors").keys() == IMPLIED.keys()


def test_a_setting_that_a_file_lacks_does_not_follow_the_defaults(tmp_path, monkeypatch):
    tensors, description = release_format.read_release(SAMPLES / "release_1.safetensors")
    settings = description["settings"]
    del settings["TEST.TILE_OVERLAP"]
    older = {"format_version": 1, "public_checksum": None, "classes": description["classes"]}
    release_format.write_release(
        tmp_path / "a.safetensors", tensors, older | {"settings": settings}
    )
    monkeypatch.setattr("eagle_d2.config.loading.add_eagle_config", add_other_defaults)
    assert config_of(read_weights(tmp_path / "a.safetensors")).TEST.TILE_OVERLAP == 0.25
    assert Predictor(tmp_path / "a.safetensors").tiling.overlap == 0.25


def add_other_defaults(cfg):
    add_eagle_config(cfg)
    cfg.TEST.TILE_OVERLAP = 0.5


def test_a_setting_that_is_not_known_is_not_dropped(tmp_path):
    tensors, description = release_format.read_release(SAMPLES / "release_2.safetensors")
    description["settings"]["TEST.FLIP"] = True
    release_format.write_release(tmp_path / "a.safetensors", tensors, description)
    with pytest.raises(InputError, match=r"a\.safetensors has settings.*Upgrade.*\n  TEST.FLIP"):
        Predictor(tmp_path / "a.safetensors")
