"""The scale is right with no flag, and resizing in windows is resizing the whole."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.testing import assert_close

from eagle_d2 import Predictor
from eagle_d2.media import Box, open_source, read_image
from eagle_d2.runtime import Patch
from eagle_d2.runtime.resampling import footprint

from .helpers import IMAGE, rows, write_map

FOCAL_35, FOCAL, DENSITY, UNIT, WIDTH = 0xA405, 0x920A, 0xA20E, 0xA210, 0xA002
LENGTHS = st.tuples(st.integers(1, 300), st.integers(1, 300))


@given(size=LENGTHS, new_size=LENGTHS, step=st.tuples(st.integers(20, 200), st.integers(20, 200)))
def test_windows_of_a_resized_map_are_pillows(size, new_size, step):
    maps = torch.rand(2, *size)
    planes = [
        Image.fromarray(plane.numpy()).resize(new_size[::-1], Image.BILINEAR) for plane in maps
    ]
    expected, gathered, scattered = (
        torch.from_numpy(np.stack(planes)),
        *torch.zeros(2, 2, *new_size),
    )
    for box in Box.of(new_size).cells(step):
        held = footprint(box, new_size, size)
        gathered[:, *box.slices] = Patch(maps[:, *held.slices], held, size).resized(new_size, box)
    for held in Box.of(size).cells(step):
        box = footprint(held, size, new_size)
        scattered[:, *box.slices] += Patch(maps[:, *held.slices], held, size).resized(new_size, box)
    assert_close(gathered, expected, atol=1e-4, rtol=0)
    assert_close(scattered, expected, atol=1e-4, rtol=0)


def tagged_photo(path, xmp, tags, size=(800, 600)):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update(tags)
    Image.fromarray(IMAGE).resize(size).save(path, exif=exif, xmp=xmp.encode())
    return path


def dji(height, pitch=-90):
    return f'drone-dji:RelativeAltitude="{height:+.2f}" drone-dji:GimbalPitchDegree="{pitch:+.1f}"'


@pytest.mark.parametrize(
    ("xmp", "tags", "size", "metres"),
    [
        # A 4:3 frame of 35 mm film is 34.6 mm wide.
        (dji(50), {FOCAL_35: 24}, (800, 600), 50 * 34.613 / 24 / 800),
        (dji(50), {FOCAL_35: 24}, (800, 450), 50 * 34.613 / 24 / 800),
        (dji(50), {FOCAL_35: 24}, (600, 900), 50 * 36 / 24 / 900),
        (dji(50, -30), {FOCAL_35: 24}, (900, 600), 100 * 36 / 24 / 900),
        (
            dji(50),
            {FOCAL: 8.0, DENSITY: 400.0, UNIT: 4, WIDTH: 4000},
            (800, 600),
            50 * 10 / 8 / 800,
        ),
        (
            "<Camera:AboveGroundAltitude>101/2</Camera:AboveGroundAltitude>"
            "<Camera:Pitch>0.0</Camera:Pitch>",
            {FOCAL_35: 36},
            (900, 600),
            50.5 / 900,
        ),
        (dji(50, 0), {FOCAL_35: 24}, (800, 600), None),
        (dji(-3), {FOCAL_35: 24}, (800, 600), None),
        (dji(50), {FOCAL_35: 0}, (800, 600), None),
        ("", {FOCAL_35: 24}, (800, 600), None),
    ],
)
def test_the_ground_size_of_a_pixel_from_a_photos_tags(tmp_path, xmp, tags, size, metres):
    camera = open_source(tagged_photo(tmp_path / "a.jpg", xmp, tags, size)).camera
    assert camera.pixel_metres == (metres and pytest.approx(metres, rel=1e-3))


@pytest.mark.parametrize(
    ("height", "short_edge"), [(3, 100), (15, 200), (35, 300), (90, 600), (900, 1500)]
)
def test_a_photo_is_seen_at_five_to_ten_centimetres_within_limits(
    colour_model, tmp_path, height, short_edge
):
    path = tagged_photo(tmp_path / "a.jpg", dji(height), {FOCAL_35: 36}, (900, 600))
    settings = {"INPUT.MIN_SIZE_TEST": 300}
    scale = Predictor(colour_model, settings=settings).scale_of(path)
    assert scale.size[0] == short_edge and "camera's height" in scale.reason
    assert Predictor(colour_model, "frame", settings).scale_of(path).size == (300, 450)


def test_only_a_view_straight_down_gets_square_metres(predict, tmp_path, capsys):
    photos = [
        tagged_photo(tmp_path / f"{pitch}.jpg", dji(60, -pitch), {FOCAL_35: 36}, (900, 600))
        for pitch in (90, 45)
    ]
    assert predict(*photos) == 0
    header, (name, frame, *areas) = rows(tmp_path / "out", "square_metres.csv")
    assert (header, name, frame) == (rows(tmp_path / "out")[0], str(photos[0]), "estimate")
    assert sum(map(float, areas)) == pytest.approx(60 * 40, rel=1e-3)
    assert "Scale 0.667, by the camera's height" in capsys.readouterr().out


def test_a_map_that_is_too_coarse_says_so(colour_model, tmp_path):
    scale = Predictor(colour_model).scale_of(write_map(tmp_path / "a.tif", IMAGE, pixel=10))
    assert scale.size == (120, 160) and "too coarse" in scale.reason


def test_real_photos_and_frames_keep_their_scale(real_data):
    predictor = Predictor("street_to_uavid/fast")
    for path in real_data("samples/uavid_4k").rglob("*.jpg"):
        scale = predictor.scale_of(path)
        assert (scale.size[0], scale.reason) == (540, "as one camera frame")
    # Its sensor is 6.17 mm wide behind a lens of 3.61 mm, 40.1 m up.
    camera = open_source(real_data("samples/dji") / "DJI_0026.JPG").camera
    assert camera.pixel_metres == pytest.approx(40.1 * 6.17 / 3.61 / 4000, rel=0.02)


def test_an_untagged_mosaic_keeps_its_cars(real_data):
    paths = sorted(real_data("uavid_small/unlabelled/images").iterdir())[::2][:36]
    frames = np.stack([*map(read_image, paths)]).reshape(6, 6, 540, 960, 3)
    predictor = Predictor("street_to_uavid/fast")
    car = predictor.classes.index("car")
    found = predictor(np.hstack([*map(np.vstack, frames)])) == car
    checked = [(row, (5 * row + 2) % 6) for row in range(6)]
    alone = np.stack([predictor(frames[column, row]) == car for row, column in checked])
    within = np.stack([found.reshape(6, 540, 6, 960)[row, :, column] for row, column in checked])
    assert (alone & within).sum() > 0.8 * alone.sum() > 0
