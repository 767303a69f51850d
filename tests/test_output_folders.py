"""An output folder never mixes models, loses no work, and is never taken for footage."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import rasterio.shutil
from numpy.testing import assert_array_equal

from eagle_d2.data import get_dataset
from eagle_d2.media.footage import find_footage
from eagle_d2.runtime import pipeline
from eagle_d2.runtime.folder import OutputFolder
from eagle_d2.runtime.outputs import pictures

from .helpers import (
    COLOURS,
    IMAGE,
    LABELS,
    SAMPLES,
    blocks,
    configure,
    map_ids,
    pixels,
    rows,
    save,
    write_map,
    write_video,
)


@pytest.fixture
def photos(tmp_path):
    for index in range(6):
        save(tmp_path / f"in/{index}.png", COLOURS[blocks(index, 3)])
    return tmp_path / "in"


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in files
        if path.parent.name != ".predict"
    }


def failing_at(patch, owner, name, call, error):
    calls, original = [], getattr(owner, name)

    def counted(*arguments, **options):
        calls.append(1)
        if len(calls) >= call:
            raise error
        return original(*arguments, **options)

    patch.setattr(owner, name, counted)


def test_more_footage_adds_to_a_folder(predict, tmp_path, network_passes):
    save(tmp_path / "monday/DJI_1.png", IMAGE)
    save(tmp_path / "tuesday/DJI_1.png", IMAGE[::-1])
    assert predict(tmp_path / "monday") == predict(tmp_path / "tuesday") == 0
    assert predict(tmp_path / "tuesday", tmp_path / "monday") == 0 and len(network_passes) == 2
    assert predict(tmp_path / "tuesday", "--overwrite") == 0 and len(network_passes) == 3
    assert_array_equal(pixels(tmp_path / "out/ids/DJI_1.png"), LABELS)
    assert_array_equal(pixels(tmp_path / "out/ids/tuesday/DJI_1.png"), LABELS[::-1])
    listed = [row[0] for row in rows(tmp_path / "out")[1:]]
    assert listed == [str(tmp_path / day / "DJI_1.png") for day in ("monday", "tuesday")]


def test_footage_that_has_been_moved_is_not_counted_twice(predict, photos, network_passes):
    assert predict(photos) == 0
    assert predict(photos.rename(photos.with_name("moved"))) == 0 and len(network_passes) == 6
    assert [row[0].split(os.sep)[-2] for row in rows(photos.parent / "out")[1:]] == ["moved"] * 6


@pytest.mark.parametrize(
    "change",
    [["--classes", "tree,other"], ["--colour", "road", "red"], ["--set", "TEST.POLAR", "True"], []],
    ids=str,
)
def test_a_folder_never_mixes_models_or_legends(predict, photos, tmp_path, capsys, change):
    other = {} if change else {"model": SAMPLES / "release_1.safetensors"}
    assert predict(photos, "--save", "ids", "colour") == 0
    before = contents(tmp_path / "out")
    new = save(tmp_path / "new.png", IMAGE)
    for arguments in ([photos], [new], [new, "--overwrite"], [photos / "0.png", "--overwrite"]):
        assert predict(*arguments, *change, **other) == 1
        assert "another model, settings or legend" in capsys.readouterr().err
    assert contents(tmp_path / "out") == before

    assert predict(photos, *change, "--overwrite", "--save", "ids", **other) == 0
    assert predict(photos, *change, "--save", "ids", output="fresh", **other) == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_results_are_replaced_only_when_asked(predict, photos, tmp_path, capsys):
    assert predict(photos, "--save", "ids") == 0
    corrected = save(tmp_path / "out/ids/0.png", 0 * LABELS)
    assert predict(photos) == 0 and (tmp_path / "out/overlay/0.jpg").exists()
    assert predict(photos, "--scale", 2) == 1
    save(photos / "0.png", IMAGE[::-1])
    assert predict(photos) == 1
    assert capsys.readouterr().err.count("Pass --overwrite") == 2 and not pixels(corrected).any()
    assert predict(photos / "0.png", "--overwrite") == 0
    assert_array_equal(pixels(corrected), LABELS[::-1])


@pytest.mark.parametrize("name", ["index.html", "ids/0.png"])
def test_a_users_own_files_are_kept(predict, photos, tmp_path, capsys, name):
    (tmp_path / "out/ids").mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    assert predict(photos) == 1 and name in capsys.readouterr().err
    assert (
        contents(tmp_path / "out") == {name: b"mine"} and not (tmp_path / "out/.predict").exists()
    )


def test_an_input_is_never_replaced(predict, tmp_path, capsys):
    video = write_video(tmp_path / "clips/v.mp4", [IMAGE] * 2)
    before = video.read_bytes()
    assert predict(video, "--overwrite", output="clips") == 1
    assert "would replace the input" in capsys.readouterr().err and video.read_bytes() == before
    assert predict(write_video(tmp_path / "v.mov", [IMAGE] * 3), "--overwrite", output="clips") == 1
    assert "no result of this folder" in capsys.readouterr().err and video.read_bytes() == before
    assert predict(save(tmp_path / "a.png", IMAGE)) == 0
    inputs = [tmp_path / "a.png", tmp_path / "out/colour/a.png"]
    assert predict(*inputs, "--overwrite", "--save", "ids") == 1 and inputs[1].exists()


def test_a_folder_without_a_record_is_taken_over_only_whole(predict, photos, tmp_path, capsys):
    assert predict(photos) == 0
    shutil.rmtree(tmp_path / "out/.predict")
    assert predict(photos) == predict(photos / "0.png", "--overwrite") == 1
    assert "5.png" in capsys.readouterr().err
    assert predict(photos, "--overwrite", "--save", "ids") == 0
    assert {name.split(os.sep)[0] for name in contents(tmp_path / "out") if os.sep in name} == {
        "ids"
    }


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_photos_go_on_after_ctrl_c(predict, photos, tmp_path, network_passes, capsys, flags):
    with pytest.MonkeyPatch.context() as patch:
        failing_at(patch, pipeline.Segmentation, "piece", 5, KeyboardInterrupt)
        assert predict(photos, *flags) == 130
    assert (
        "the same command goes on" in capsys.readouterr().err and len(rows(tmp_path / "out")) == 5
    )
    assert predict(photos, *flags) == 0 and len(network_passes) == 6
    assert predict(photos, output="whole") == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


@pytest.mark.parametrize("kind", ["map", "video"])
def test_one_long_file_goes_on_after_ctrl_c(predict, tmp_path, network_passes, kind):
    if kind == "map":
        image = COLOURS[blocks(0, 3, 64, 12288)].astype(np.uint8)
        source = write_map(tmp_path / "long.tif", image, tiled=True)
    else:
        source = write_video(tmp_path / "long.mp4", [COLOURS[blocks(n, 3)] for n in range(6)])
    assert predict(source, output="whole") == 0
    whole = len(network_passes)
    with pytest.MonkeyPatch.context() as patch:
        late = ("piece", 11) if kind == "map" else ("coarse", 5)
        failing_at(patch, pipeline.Segmentation, *late, KeyboardInterrupt)
        assert predict(source) == 130
    assert not list((tmp_path / "out").rglob(source.name))
    network_passes.clear()
    assert predict(source) == 0 and 0 < len(network_passes) < whole / 2
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_frames_that_are_added_to_a_finished_video_go_on_too(predict, tmp_path):
    video = write_video(tmp_path / "v.mp4", [IMAGE] * 6)
    assert predict(video) == 0
    overlay = (tmp_path / "out/v.mp4").stat().st_ino
    with pytest.MonkeyPatch.context() as patch:
        failing_at(patch, pipeline.Segmentation, "coarse", 2, KeyboardInterrupt)
        assert predict(video, "--save", "ids") == 130
    assert predict(video, "--save", "ids") == 0 and len([*(tmp_path / "out/ids/v").iterdir()]) == 6
    assert (tmp_path / "out/v.mp4").stat().st_ino == overlay


def test_an_unfinished_videos_frames_keep_another_legend_out(predict, photos, tmp_path, capsys):
    with pytest.MonkeyPatch.context() as patch:
        failing_at(patch, pictures, "overlay", 4, KeyboardInterrupt)
        assert predict(write_video(tmp_path / "v.mp4", [IMAGE] * 6), "--save", "ids") == 130
    assert predict(photos, "--classes", "tree,other") == 1 and "v.mp4" in capsys.readouterr().err


def test_overwrite_after_an_interruption_starts_afresh(predict, photos, network_passes):
    with pytest.MonkeyPatch.context() as patch:
        failing_at(patch, pipeline.Segmentation, "piece", 4, KeyboardInterrupt)
        assert predict(photos) == 130
    assert predict(photos, "--overwrite") == 0 and len(network_passes) == 3 + 6


def test_an_overwrite_that_fails_loses_nothing(predict, tmp_path, network_passes):
    source = write_map(tmp_path / "map.tif", IMAGE)
    assert predict(source) == 0
    before = contents(tmp_path / "out")
    assert predict(source, "--overwrite", "--bands", 7) == 1
    assert predict(source, "--scale", 2) == 1
    assert predict(source) == 0 and len(network_passes) == 1
    assert contents(tmp_path / "out") == before


def test_a_change_to_a_world_file_or_a_virtual_rasters_part_is_noticed(predict, tmp_path, capsys):
    picture, part = save(tmp_path / "a.png", IMAGE), write_map(tmp_path / "part.tif", IMAGE)
    (tmp_path / "a.pgw").write_text("0.1\n0\n0\n-0.1\n500000\n5000000\n")
    rasterio.shutil.copy(part, virtual := tmp_path / "b.vrt", "VRT")
    assert predict(picture, virtual) == 0
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())
    write_map(part, IMAGE[::-1])
    assert predict(picture) == predict(virtual) == 1
    assert capsys.readouterr().err.count("have changed since") == 2


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_further_outputs_follow_a_corrected_mask(predict, tmp_path, network_passes, capsys, suffix):
    source = (
        save(tmp_path / "a.png", IMAGE) if suffix == "png" else write_map(tmp_path / "a.tif", IMAGE)
    )
    assert predict(source, "--save", "ids") == 0
    save(tmp_path / f"out/ids/a.{suffix}", LABELS + 3)
    assert predict(source) == 1 and "no longer one band of class indices" in capsys.readouterr().err
    save(tmp_path / f"out/ids/a.{suffix}", 0 * LABELS + 1)
    assert predict(source) == 0 and len(network_passes) == 1
    assert rows(tmp_path / "out")[1][2:] == ["0", str(LABELS.size), "0"]
    assert (pixels(tmp_path / "out/previews/a.png") == 1).all()


def test_footage_is_not_put_where_it_would_be_lost(predict, tmp_path, capsys):
    save(tmp_path / "data/uavid/a.png", IMAGE)
    assert predict(tmp_path / "data", output="data") == 1
    assert "lies where results go" in capsys.readouterr().err
    write_video(tmp_path / "in/flight.mp4", [IMAGE] * 2)
    save(tmp_path / "in/flight/000001.png", IMAGE)
    assert predict(tmp_path / "in", "--save", "ids") == 1
    assert "would share an output" in capsys.readouterr().err and predict(tmp_path / "in") == 0


def test_rows_of_files_with_one_relative_name_differ(predict, tmp_path, monkeypatch):
    for day in ("monday", "tuesday"):
        monkeypatch.chdir(save(tmp_path / day / "a.png", IMAGE).parent)
        assert predict("a.png") == 0
    assert [row[0] for row in rows(tmp_path / "out")[1:]] == [
        "a.png",
        str(tmp_path / "tuesday/a.png"),
    ]


def test_a_killed_job_goes_on_and_leaves_no_litter(predict, photos, tmp_path):
    killed_while_writing = (
        "import os, sys; from eagle_d2.cli import main; calls = iter(range(20, -1, -1)); "
        "os.fsync = lambda _: next(calls) or os.kill(os.getpid(), 9); main(sys.argv[1:])"
    )
    model = SAMPLES / "release_2.safetensors"
    arguments = ["predict", photos, "--output", tmp_path / "out", "--model", model]
    ended = subprocess.run([sys.executable, "-c", killed_while_writing, *arguments])
    assert ended.returncode == -signal.SIGKILL and list((tmp_path / "out").rglob(".partial*"))
    first = (tmp_path / "out/ids/0.png").stat().st_ino
    assert predict(photos, model=model) == predict(photos, model=model, output="whole") == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    assert (tmp_path / "out/ids/0.png").stat().st_ino == first


def test_a_full_disk_stops_the_job(predict, photos, tmp_path, network_passes, capsys):
    with pytest.MonkeyPatch.context() as patch:
        failing_at(patch, os, "fsync", 16, OSError(errno.ENOSPC, "No space left on device"))
        assert predict(photos) == 1
    message = capsys.readouterr().err
    assert "No space left" in message and "goes on" in message and len(network_passes) == 3
    assert predict(photos) == 0 and len(network_passes) == 7 and len(rows(tmp_path / "out")) == 7


def test_a_map_that_does_not_fit_on_the_disk_is_not_kept(predict, tmp_path, capsys):
    resource = pytest.importorskip("resource")
    labels = np.random.default_rng(0).integers(0, 3, (1024, 1024))
    source = write_map(tmp_path / "map.tif", COLOURS[labels].astype(np.uint8))
    arguments, limits = (
        [source, "--scale", 1, "--save", "ids"],
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("eagle_d2.runtime.record.Record.keep_part", lambda *_: None)
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, limits[1]))
        try:
            status = predict(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and "ids.tif could not be written" in capsys.readouterr().err
    assert not (tmp_path / "out/ids/map.tif").exists() and predict(*arguments) == 0
    assert_array_equal(map_ids(tmp_path / "out/ids/map.tif"), labels)


def test_a_second_job_in_one_folder_is_refused(predict, photos, tmp_path, capsys):
    with OutputFolder(tmp_path / "out"):
        assert predict(photos) == 1
    assert "Another `predict` is writing" in capsys.readouterr().err and predict(photos) == 0


def test_a_repaired_file_is_segmented_by_the_same_command(predict, photos, tmp_path):
    (photos / "2.png").write_bytes(b"")
    assert predict(photos) == predict(photos) == 1
    assert "2.png: cannot be read" in (tmp_path / "out/index.html").read_text()
    (photos / "bad.png").touch()
    save(photos / "2.png", IMAGE)
    assert predict(photos) == 1 and len(rows(tmp_path / "out")) == 7
    (photos / "bad.png").unlink()
    assert (
        predict(photos) == 0 and "cannot be read" not in (tmp_path / "out/index.html").read_text()
    )


@pytest.mark.parametrize("output", ["in/masks", "in"])
def test_results_are_never_footage(predict, photos, config_file, output):
    write_video(photos / "day/flight.mkv", [IMAGE] * 2)
    write_map(photos / "map.tif", IMAGE)
    before = find_footage([photos])
    assert predict(photos, output=output) == 0
    assert find_footage([photos]) == before and len(before.shots) == 8
    configure(config_file, {"DATASETS.CUSTOM": [{"NAME": "own", "IMAGES": str(photos)}]})
    assert len(get_dataset("own").frames(labelled=False)) == 7 + 2  # the video has two frames
