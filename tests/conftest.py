import logging
import os
from pathlib import Path

import pytest
import torch
from detectron2.utils.logger import setup_logger
from hypothesis import settings

from .helpers import write_own_folders

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EAGLE_D2_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)
    yield
    # Detectron2 keeps each run's log handlers for the life of the process.
    setup_logger.cache_clear()
    for name in ("detectron2", "eagle_d2"):
        logging.getLogger(name).handlers.clear()
        logging.getLogger(name).propagate = True


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty DETECTRON2_DATASETS."""
    folder = tmp_path / "data"
    folder.mkdir()
    monkeypatch.setenv("DETECTRON2_DATASETS", str(folder))
    return folder


@pytest.fixture
def config_file(root, tmp_path):
    """A tiny EAGLE on a few made-up frames in a user's own folders."""
    return write_own_folders(root, tmp_path)


@pytest.fixture
def real_data():
    folder = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).absolute()

    def require(name):
        if not (folder / name).exists():
            pytest.skip(f"DETECTRON2_DATASETS lacks {name}")
        return folder / name

    return require


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device(request.param)
