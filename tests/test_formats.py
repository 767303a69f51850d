"""Files that earlier releases wrote still open, whole. A sample is never written again."""

import shutil

import numpy as np
import pytest

from eagle_d2 import Predictor, checkpoint
from eagle_d2.runtime import read_weights, release_format
from eagle_d2.runtime.settings import portable_settings

from .helpers import COLOURS, SAMPLE_RUN, SAMPLES, blocks, scores, train


def test_the_current_formats_have_samples():
    assert (SAMPLES / f"checkpoint_{checkpoint.FORMAT_VERSION}.pth").is_file()
    assert (SAMPLES / f"release_{release_format.FORMAT_VERSION}.safetensors").is_file()


@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_a_sample_still_predicts(path):
    predictor, labels = Predictor(path), blocks(7, 3)
    assert predictor.classes == ("road", "tree", "other")
    assert (predictor(COLOURS[labels].astype(np.uint8)) == labels).mean() > 0.9


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.safetensors")), ids=lambda path: path.name)
def test_no_stored_setting_is_lost(path):
    """A key that is renamed or removed needs a migration."""
    weights = read_weights(path)
    now = portable_settings(weights.config())
    assert {key: now[key] for key in weights.settings} == weights.settings


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.pth")), ids=lambda path: path.name)
def test_a_sample_checkpoint_still_resumes(config_file, tmp_path, path):
    (tmp_path / "run").mkdir()
    shutil.copy(path, tmp_path / "run/model_0000059.pth")
    assert train(config_file, SAMPLE_RUN, "--resume") == 0
    assert "Resuming from" in (tmp_path / "run/log.txt").read_text()
    assert scores(tmp_path / "run")["mIoU"] > 80
