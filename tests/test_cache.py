"""The cache's size limit."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from detectron2.data import DatasetCatalog
from detectron2.utils.file_io import PathManager

from eagle_d2.errors import InputError
from eagle_d2.storage import cache_path, cached_tensors, eviction

from .helpers import SAMPLES, configure


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """With room for three entries."""
    monkeypatch.setenv("EAGLE_D2_CACHE", str(tmp_path))
    monkeypatch.setenv("EAGLE_D2_CACHE_GB", "0.00035")


def use(key, kind="features"):
    return cached_tensors(kind, key, lambda: {"a": torch.full((25_000,), float(key))})["a"]


def test_what_has_gone_unused_for_longest_is_removed(tmp_path):
    own_files = [tmp_path / "features/notes.txt", tmp_path / f"photos/{'0' * 32}.png"]
    for path in own_files:
        path.parent.mkdir()
        path.write_bytes(bytes(500_000))
    kinds = {1: "features", 2: "frames", 3: "features", 4: "frames"}
    paths = {key: cache_path(kind, key, ".safetensors") for key, kind in kinds.items()}
    for key in (1, 2, 3):
        use(key, kinds[key])
        os.utime(paths[key], (key, key))
    use(1)
    use(4, "frames")
    assert [key for key, path in paths.items() if path.exists()] == [1, 3, 4]
    assert all(path.exists() for path in own_files)


def test_users_that_remove_each_others_entries_get_right_values():
    keys = [key * 7 % 9 for key in range(150)]
    with ThreadPoolExecutor(4) as pool:
        assert [tensor.mean().item() for tensor in pool.map(use, keys)] == keys


def test_a_folder_stays_while_its_process_lives():
    script = (
        "from eagle_d2.storage import cached_folder\n"
        "(cached_folder('videos', 0) / 'frame').write_bytes(bytes(300_000))\n"
        "print(flush=True)\ninput()"
    )
    folder, pipes = cache_path("videos", 0, ""), dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        other.stdout.readline()
        use(1)
        assert (folder / "frame").exists()
        other.kill()
    use(2)
    assert not folder.exists()


def test_a_bad_limit_is_named(monkeypatch):
    monkeypatch.setenv("EAGLE_D2_CACHE_GB", "20GB")
    with pytest.raises(InputError, match="EAGLE_D2_CACHE_GB must be a number"):
        use(1)


def test_copies_for_detectron2_stay_in_use_and_then_count(config_file, monkeypatch):
    monkeypatch.setenv("EAGLE_D2_CACHE_GB", "0")
    monkeypatch.setattr(eviction, "_holds", {})
    configure(config_file)
    label = DatasetCatalog.get("street")[0]["sem_seg_file_name"]
    addresses = (label, f"eagle-d2://{SAMPLES}/release_2.safetensors")
    paths = [*map(PathManager.get_local_path, addresses)]
    use(1)
    assert all(map(os.path.exists, paths))
    for lock in eviction._holds.values():
        lock.release()
    use(2)
    assert not any(map(os.path.exists, paths))
