"""`make env`, with a stand-in for conda that fails where it is told to."""

import os
import shutil
import subprocess

import pytest
import yaml

from .helpers import REPOSITORY

CONDA = """#!/bin/sh
echo "$*" >>calls
case "$*" in "env create --yes"*) mkdir -p .conda/bin; ln -s "$(which true)" .conda/bin/python; esac
case "$*" in $FAILING) exit 1; esac
"""


@pytest.fixture
def make_env(tmp_path):
    """In a checkout whose working environment is out of date."""
    (tmp_path / "tools").mkdir()
    for name in ("Makefile", "environment.yml", "tools/make_env.sh"):
        shutil.copy(REPOSITORY / name, tmp_path / name)
    (tmp_path / ".conda").mkdir()
    for name in (".ready", "earlier"):
        (tmp_path / ".conda" / name).touch()
    os.utime(tmp_path / ".conda/.ready", (0, 0))
    (tmp_path / "conda").write_text(CONDA)
    (tmp_path / "conda").chmod(0o755)

    def call(build, failing="nothing"):
        command = ["make", "env", "CONDA=./conda", f"BUILD={build}"]
        environment = os.environ | {"FAILING": failing}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return call


@pytest.mark.parametrize("build", ["cpu", "cuda"])
def test_detectron2s_cpu_build_goes_with_either_torch(make_env, tmp_path, build):
    assert make_env(build).returncode == 0
    packages = yaml.safe_load((tmp_path / "build/environment.yml").read_text())["dependencies"]
    assert f"pytorch=2.10={build}*" in packages
    assert ("detectron2=0.6=cpu*" in packages) == (build == "cpu")
    assert ("--no-deps detectron2=0.6=cpu" in (tmp_path / "calls").read_text()) == (build == "cuda")
    assert {path.name for path in (tmp_path / ".conda").iterdir()} == {".ready", "bin"}


@pytest.mark.parametrize("failing", ["*--dry-run*", "env create --yes*", "install*"])
def test_a_failure_leaves_the_working_environment(make_env, tmp_path, failing):
    ended = make_env("cuda", failing)
    assert ended.returncode and ("BUILD=cpu" in ended.stderr) == ("dry-run" in failing)
    assert {path.name for path in (tmp_path / ".conda").iterdir()} == {".ready", "earlier"}
