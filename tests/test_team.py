"""Two processes share one `predict` job, over gloo on the loopback interface."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
import shapely
import torch

from eagle_d2.cli import main
from eagle_d2.errors import WriteError
from eagle_d2.runtime import pipeline, record
from eagle_d2.runtime.folder import OutputFolder
from eagle_d2.runtime.outputs import pictures
from eagle_d2.runtime.team import Team

from . import conftest  # noqa: F401  (a new process must know the networks that it registers)
from .helpers import COLOURS, SAMPLES, blocks, noise, quick_processes, save, write_map, write_video
from .test_output_folders import contents

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and names Linux's loopback")

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
ON_CPU = ["--set", "MODEL.DEVICE", "cpu"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture
def footage(tmp_path):
    def picture(seed, *size):
        return (COLOURS[blocks(seed, 3, *size)] + noise(seed, *size) // 8).astype(np.uint8)

    for index in range(6):
        save(tmp_path / f"in/photos/{index}.png", picture(index))
    write_video(tmp_path / "in/video.mp4", [picture(index) for index in range(4)])
    write_map(tmp_path / "in/small.tif", picture(0))
    write_map(tmp_path / "in/map.tif", picture(0, 512, 1536), pixel=0.125, tiled=True)
    return tmp_path / "in"


def noting_pieces(log, patch):
    """Each piece that is segmented adds its process's rank to the file."""
    piece = pipeline.Segmentation.piece

    def noted(*arguments):
        with log.open("a") as file:
            file.write(os.environ.get("RANK", "0"))
        # Neither process may finish the job before the other has begun.
        while "RANK" in os.environ and len(set(log.read_text())) < 2:
            time.sleep(0.01)
        return piece(*arguments)

    patch.setattr(pipeline.Segmentation, "piece", noted)
    patch.setattr(pipeline, "_MAP_PART", 1024)


@pytest.fixture
def pieces(tmp_path, monkeypatch):
    """Gives the rank for each piece since it was last asked."""
    noting_pieces(log := tmp_path / "pieces", monkeypatch)

    def ranks():
        noted = log.read_text()
        log.write_text("")
        return noted

    return ranks


def process(environment, arguments, folder, mishap, waits):
    os.environ.update(environment)
    sys.stderr = (folder / "errors").open("a", buffering=1)
    patch = pytest.MonkeyPatch()
    patch.setattr(record, "_SECONDS_BETWEEN_SAVES", 0)
    if waits:
        noting_pieces(folder / "pieces", patch)
    if mishap is not None:
        mishap(patch)
    sys.exit(main([*map(str, arguments)]))


@pytest.fixture
def together(colour_model, tmp_path):
    """As under torchrun, but quicker to start. Gives both exit statuses, and their errors."""
    context = quick_processes()

    def call(source, mishaps=(None, None), options=(), second_options=(), waits=True):
        shared = LOOPBACK | {"MASTER_PORT": free_port(), "TORCHELASTIC_RUN_ID": "test"}
        words = ["predict", source, "--output", tmp_path / "out", "--model", colour_model, *ON_CPU]
        team = []
        for rank, own in enumerate([(), second_options]):
            environment = shared | {"WORLD_SIZE": "2", "RANK": str(rank), "LOCAL_RANK": str(rank)}
            arguments = environment, [*words, *options, *own], tmp_path, mishaps[rank], waits
            team.append(context.Process(target=process, args=arguments))
            team[-1].start()
        for member in team:
            member.join(60)
        statuses = [member.exitcode for member in team]
        for member in team:
            member.kill()
        return statuses, (tmp_path / "errors").read_text()

    return call


def signal_at_fourth_piece(number, patch):
    counts, piece = itertools.count(1), pipeline.Segmentation.piece

    def interrupted(*arguments):
        if next(counts) == 4:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.raise_signal(number)
        return piece(*arguments)

    patch.setattr(pipeline.Segmentation, "piece", interrupted)


def full_disk(patch):
    def full(_):
        raise WriteError("here", "No space left")

    patch.setattr(pictures, "overlay", full)


def test_torchrun_gives_the_files_of_one_process(predict, footage, tmp_path):
    model, options = SAMPLES / "release_2.safetensors", ["--save", "ids", "overlay", *ON_CPU]
    write_map(footage / "map.tif", noise(0, 64, 8200).astype(np.uint8), tiled=True)
    (tmp_path / "detectron2.py").write_text("raise ModuleNotFoundError(name='detectron2')")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = ["-m", "eagle_d2", "predict", footage, "--output", "two", "--model", model, *options]
    ended = subprocess.run(
        [*torchrun, *command], cwd=tmp_path, env=os.environ | LOOPBACK, capture_output=True
    )
    assert ended.returncode == 0, ended.stderr.decode()
    assert ended.stdout.count(b"Segmented 9 file(s)") == ended.stdout.count(b"map.tif: Scale") == 1
    assert predict(footage, *options, model=model) == 0
    assert contents(tmp_path / "two") == contents(tmp_path / "out")


@pytest.mark.parametrize("name", ["photos", "map.tif", "."])
def test_both_work_and_nothing_is_done_twice(predict, together, footage, pieces, tmp_path, name):
    assert predict(footage / name, *ON_CPU, output="alone") == 0
    count = len(pieces())
    assert together(footage / name) == ([0, 0], "")
    assert set(ranks := pieces()) == {"0", "1"} and len(ranks) == count
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")
    assert together(footage / name) == ([0, 0], "") and not pieces()


def test_shares_of_a_map_bring_their_confidence(predict, together, footage, pieces, tmp_path):
    options = ["--save", "confidence"]
    assert predict(footage, *options, *ON_CPU, output="alone") == 0
    count = len(pieces())
    assert together(footage, options=options) == ([0, 0], "") and len(pieces()) == count
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")


def test_a_shared_map_shows_as_much_around_its_areas(predict, together, pieces, tmp_path):
    source = write_map(
        tmp_path / "map.tif", noise(0, 64, 4096).astype(np.uint8), 4326, (0, 0), 1e-6, tiled=True
    )
    # The first ends where the tiles, but not the parts, reach the file's next cell.
    plots = [shapely.box(left / 1e6, -6e-5, (left + 99) / 1e6, 0) for left in (920, 3900)]
    (area := tmp_path / "plots.geojson").write_text(shapely.to_geojson(shapely.MultiPolygon(plots)))
    options = ["--area", area, "--set", "TEST.TILE_SIZE", 300]
    assert predict(source, *options, *ON_CPU, output="alone") == 0
    pieces()
    assert together(source, options=options)[0] == [0, 0]
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")


def test_bad_files_are_named_once_and_the_rest_is_finished(
    predict, together, footage, pieces, tmp_path, capsys
):
    (footage / "photos/2.png").write_bytes(b"")
    os.truncate(footage / "map.tif", (footage / "map.tif").stat().st_size * 4 // 5)
    assert predict(footage, *ON_CPU, output="alone") == 1
    message = capsys.readouterr().err
    pieces()
    assert together(footage) == ([1, 0], message) and "map.tif" in message and "2.png" in message
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")


@pytest.mark.parametrize(
    "rank, number, expected",
    [
        (1, signal.SIGKILL, [1, -signal.SIGKILL]),
        (0, signal.SIGKILL, [-signal.SIGKILL, 1]),
        (0, signal.SIGINT, [130, 0]),
        (1, signal.SIGINT, [1, 130]),
    ],
)
def test_the_job_goes_on_after_a_process_has_ended(
    predict, together, footage, pieces, tmp_path, rank, number, expected
):
    source, mishaps = footage / "map.tif", [None, None]
    mishaps[rank] = partial(signal_at_fourth_piece, number)
    statuses, errors = together(source, mishaps)
    assert statuses == expected and (f"Process {rank} of this job" in errors) == (1 in statuses)
    pieces()
    assert predict(source, *ON_CPU) == 0
    left = len(pieces())
    assert predict(source, *ON_CPU, output="alone") == 0 and 0 < left <= len(pieces()) - 3
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")


def test_a_full_disk_in_the_second_process_stops_both(together, footage):
    statuses, errors = together(footage / "photos", [None, full_disk])
    assert statuses == [1, 0] and "Process 1: here could not be" in errors and "goes on" in errors


@pytest.mark.parametrize("option", ["--output", "--model"])
def test_processes_that_disagree_are_refused(together, footage, tmp_path, option):
    value = tmp_path / "own" if option == "--output" else SAMPLES / "release_2.safetensors"
    statuses, errors = together(footage, second_options=[option, value], waits=False)
    assert statuses == [1, 0] and "the same model, options and paths" in errors
    assert not (tmp_path / "own").exists()


def test_a_folder_that_another_job_holds_is_refused(together, footage, tmp_path):
    with OutputFolder(tmp_path / "out"):
        statuses, errors = together(footage)
        assert statuses == [1, 1] and contents(tmp_path / "out") == {}
    assert "Another `predict` is writing" in errors


def test_each_process_takes_a_gpu_of_its_own(monkeypatch):
    chosen = []
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    assert Team(3, 4).placed({}) == {"MODEL.DEVICE": "cuda:1"} and chosen == [1]
    assert Team(3, 4).placed({"MODEL.DEVICE": "cpu"}) == {"MODEL.DEVICE": "cpu"}
    assert Team().placed({}) == {}
