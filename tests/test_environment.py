"""`make env`, with a stand-in for conda and its Python that fails where it is told to."""

import os
import shutil
import subprocess

import pytest

from .helpers import REPOSITORY

CONDA = """#!/bin/sh
case "$*" in "env create"*) mkdir -p .conda/bin; cp "$0" .conda/bin/python; esac
case "$*" in $FAILING) exit 1; esac
"""


@pytest.fixture
def make_env(tmp_path):
    """In a checkout whose working environment is out of date."""
    (tmp_path / "tools").mkdir()
    for name in ("Makefile", "environment.yml", "pyproject.toml", "tools/make_env.sh"):
        shutil.copy(REPOSITORY / name, tmp_path / name)
    (tmp_path / ".conda").mkdir()
    for name in (".ready", "earlier"):
        (tmp_path / ".conda" / name).touch()
    os.utime(tmp_path / ".conda/.ready", (0, 0))
    (tmp_path / "conda").write_text(CONDA)
    (tmp_path / "conda").chmod(0o755)

    def call(failing="nothing"):
        environment = os.environ | {"FAILING": failing}
        return subprocess.run(["make", "env", "CONDA=./conda"], cwd=tmp_path, env=environment)

    return call


def test_a_new_environment_replaces_the_earlier(make_env, tmp_path):
    assert make_env().returncode == 0
    assert {path.name for path in (tmp_path / ".conda").iterdir()} == {".ready", "bin"}


@pytest.mark.parametrize("failing", ["create*", "env create*", "*pip install*", "*import*"])
def test_a_failure_leaves_the_working_environment(make_env, tmp_path, failing):
    assert make_env(failing).returncode
    assert {path.name for path in (tmp_path / ".conda").iterdir()} == {".ready", "earlier"}


def test_every_file_names_the_same_python():
    version = (REPOSITORY / ".python-version").read_text().strip()
    assert f"python={version}\n" in (REPOSITORY / "environment.yml").read_text()
    assert f'requires-python = ">={version}"' in (REPOSITORY / "pyproject.toml").read_text()
