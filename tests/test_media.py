"""Pictures as cameras, editors and GDAL save them give the clean picture, or name the cause."""

import io

import cv2
import numpy as np
import pillow_heif
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps, TiffImagePlugin
from rasterio.enums import ColorInterp

from eagle_d2 import Predictor
from eagle_d2.errors import InputError
from eagle_d2.media import Box, Photo, open_source, read_image

from .helpers import IMAGE, LABELS, map_ids, noise, pixels, rows, save, write_map

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PICTURE = noise(0).astype(np.uint8)
DEEP = PICTURE.astype(np.uint16)


def validity(path):
    """(H, W) bool, put together from the cells in which prediction reads it."""
    with open_source(path) as source:
        valid = np.zeros(source.size, bool)
        for box in Box.of(source.size).cells(source.cell):
            if (window := source.read(box)) is not None:
                valid[box.slices] = True if window.valid is None else window.valid
        return valid


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("stretched", [False, True])
def test_samples_of_fewer_bits_than_their_file(tmp_path, bits, stretched):
    samples = np.uint16(
        np.round(PICTURE * ((2**bits - 1) / 255 if stretched else 2.0 ** (bits - 8)))
    )
    assert_array_equal(Photo.from_array(samples).pixels(), PICTURE)
    assert_array_equal(read_image(save(tmp_path / "a.png", samples)), PICTURE)
    assert_array_equal(read_image(write_map(tmp_path / "a.tif", samples, origin=None)), PICTURE)
    grey = read_image(save(tmp_path / "grey.png", samples[..., 0]))
    assert_array_equal(grey, PICTURE[..., :1].repeat(3, 2))


def test_a_dark_frame_stays_dark_and_a_hot_pixel_darkens_nothing():
    assert_array_equal(Photo.from_array(DEEP // 8 * 257).pixels(), PICTURE // 8)
    twelve_bits = DEEP * 16
    twelve_bits[0, 0] = 65535
    assert_array_equal(Photo.from_array(twelve_bits).pixels()[1:], PICTURE[1:])


@pytest.mark.parametrize(
    ("white", "dtype"), [(0.3, "f4"), (1.5, "f4"), (100, "f8"), (4400, "u2"), (10000, "i2")]
)
def test_an_unusual_range_is_taken_from_the_values(predict, tmp_path, capsys, white, dtype):
    path = write_map(tmp_path / "a.tif", (PICTURE * (white / 255)).astype(dtype))
    assert np.abs(read_image(path) - PICTURE.astype(int)).max() <= 1
    assert predict(path) == 0 and f"read from 0 to {white}." in capsys.readouterr().out


def test_one_range_serves_a_whole_raster(tmp_path):
    image = np.tile(DEEP[:, :, :], (1, 48, 1))
    image[:, :2048] //= 8  # two cells that would pass for 10 bits
    with open_source(write_map(tmp_path / "a.tif", image * 16, tiled=True)) as source:
        assert_array_equal(source.read(Box(0, 0, 48, 1024)).pixels, image[:, :1024])


@pytest.mark.parametrize(
    ("samples", "profile"),
    [
        (DEEP * 257, {}),
        (DEEP * 257, {"interleave": "band", "photometric": "RGB"}),
        (DEEP * 16, {"nbits": 12}),
        (np.int16(DEEP * 16), {}),
        (np.float32(PICTURE / 255), {}),
        (np.float64(PICTURE), {"compress": "deflate"}),
        (PICTURE, {"compress": "lerc"}),
        (PICTURE, {"bigtiff": "YES", "tiled": True, "compress": "zstd"}),
        (PICTURE, {"endianness": "BIG"}),
        (np.dstack([PICTURE, noise(1)[..., 0] | 1]).astype(np.uint8), {}),
        (np.dstack([DEEP, DEEP[..., :2]]) * 257, {"photometric": "RGB"}),
    ],
    ids=lambda value: f"{value.dtype}x{value.shape[2]}" if hasattr(value, "dtype") else str(value),
)
@pytest.mark.parametrize("origin", [None, (500_000, 0)])
def test_tiffs_as_gdal_writes_them(tmp_path, samples, profile, origin):
    path = write_map(tmp_path / "a.tif", samples, origin=origin, **profile)
    assert_array_equal(read_image(path), PICTURE)
    assert validity(path).all()


def test_bands_are_found_by_name_or_asked_for(predict, tmp_path, capsys):
    deep = IMAGE.astype(np.uint16) * 257
    path = write_map(tmp_path / "five.tif", np.dstack([deep[..., ::-1], deep[..., :2]]))
    heights = write_map(tmp_path / "heights.tif", np.float32(LABELS[..., None] + 400))
    assert predict(path, heights) == 1
    assert capsys.readouterr().err.count("Name them, as in `--bands 1 2 3`") == 2
    assert predict(path, "--bands", 1, 2, 9) == 1 and "from 1 to 5" in capsys.readouterr().err
    assert predict(path, "--bands", 3, 2, 1, "--scale", 1) == 0
    assert_array_equal(map_ids(tmp_path / "out/ids/five.tif"), LABELS)
    with rasterio.open(path, "r+") as file:
        file.descriptions = ("Blue", "Green", "Red", "NIR", "Red edge")
    assert_array_equal(read_image(path), IMAGE)


def test_an_infrared_band_is_no_alpha(tmp_path):
    infrared = np.uint8(noise(1)[..., 0] * (LABELS > 0))  # water reflects none
    path = write_map(tmp_path / "a.tif", np.dstack([PICTURE, infrared]))
    with rasterio.open(path) as file:
        assert file.colorinterp[3] == ColorInterp.alpha
    assert validity(path).all()


def test_a_white_margin_does_not_darken_a_deep_map(tmp_path):
    samples = np.pad(DEEP * 16, ((40, 0), (0, 0), (0, 0)), constant_values=65535)
    assert_array_equal(read_image(write_map(tmp_path / "a.tif", samples))[40:], PICTURE)


@pytest.mark.parametrize("mode", ["P", "L", "1", "CMYK", "LA"])
@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_other_colour_modes(tmp_path, mode, suffix):
    if (mode, suffix) == ("CMYK", "png"):
        suffix = "jpg"
    Image.fromarray(IMAGE).convert(mode).save(path := tmp_path / f"a.{suffix}")
    expected = np.array(Image.open(path).convert("RGB"))
    assert np.abs(read_image(path) - expected.astype(int)).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["tif", "png", "webp"])
def test_every_orientation_is_shown_as_pillow_shows_it(tmp_path, orientation, suffix):
    image = Image.fromarray(PICTURE)
    image.getexif()[0x0112] = orientation
    image.save(path := tmp_path / f"a.{suffix}", exif=image.getexif(), lossless=True)
    expected = np.array(ImageOps.exif_transpose(image))
    assert_array_equal(read_image(path), expected)
    assert_array_equal(Photo.from_image(image).pixels(), expected)


@pytest.mark.parametrize("tags", [{254: 1, 330: 8}, {50706: b"\1\4\0\0"}])
def test_a_raw_files_thumbnail_is_refused(tmp_path, tags):
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    directory.update(tags)
    Image.fromarray(PICTURE).save(tmp_path / "a.DNG", "TIFF", tiffinfo=directory)
    with pytest.raises(InputError, match=r"a\.DNG: is a camera's raw file"):
        read_image(tmp_path / "a.DNG")


def jpeg(image, **options):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=90, **options)
    return file.getvalue()


JPEG_KINDS = [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_rows": 1}]


@given(
    share=st.floats(0.1, 0.9),
    length=st.sampled_from([4096, 16384, 10**6]),
    fill=st.sampled_from([b"\0", b"\xff"]),
    options=st.sampled_from(JPEG_KINDS),
)
def test_a_jpeg_from_a_bad_card_is_named(tmp_path_factory, share, length, fill, options):
    whole = jpeg(cv2.blur(noise(0, 480, 640).astype(np.uint8), (3, 3)), **options)
    at = int(share * len(whole))
    path = tmp_path_factory.getbasetemp() / "card.jpg"
    path.write_bytes((whole[:at] + fill * length + whole[at + length :])[: len(whole)])
    with pytest.raises(InputError, match=r"card\.jpg: cannot be read"):
        read_image(path)


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
def test_a_sound_jpeg_with_oddities_is_read(tmp_path, options):
    image = np.pad(PICTURE, ((0, 400), (0, 400), (0, 0)))  # flat parts are runs of zero bytes
    whole = jpeg(image, **options)
    expected = np.array(Image.open(io.BytesIO(whole)))
    tables = whole.index(b"\xff\xdb")
    for data in (
        whole,
        whole + bytes(999),
        whole + whole,
        whole[:-2] + b"\1\2\3" + whole[-2:],
        whole[:tables] + b"\0\0" + whole[tables:],
    ):
        (tmp_path / "a.jpg").write_bytes(data)
        assert_array_equal(read_image(tmp_path / "a.jpg"), expected)
    padded = jpeg(PICTURE, **options)
    (tmp_path / "a.jpg").write_bytes(padded[:-2] + bytes(500) + padded[-2:])
    assert_array_equal(read_image(tmp_path / "a.jpg"), Image.open(io.BytesIO(padded)))


def test_newer_and_rarer_formats_in_a_folder(predict, tmp_path):
    folder, image = tmp_path / "in", Image.fromarray(IMAGE)
    folder.mkdir()
    image.save(folder / "a.jfif")
    image.save(folder / "b.mpo", save_all=True, append_images=[image.rotate(180)])
    pillow_heif.from_pillow(image).save(folder / "c.HEIC", quality=90)
    assert cv2.imwrite(str(folder / "d.avif"), IMAGE[..., ::-1])
    assert predict(folder) == 0
    for name in "abcd":
        assert_array_equal(
            pixels(tmp_path / f"out/ids/{name}.png")[8::16, 8::16], LABELS[::16, ::16]
        )


HOLDS_DATA = np.tri(48, 64, 20, dtype=bool)


def without_data(tmp_path, how):
    """Under an alpha band or a mask there lie pixels that must not matter."""
    hidden = np.where(HOLDS_DATA[..., None], IMAGE, PICTURE)
    with_alpha = np.dstack([hidden, 255 * HOLDS_DATA]).astype(np.uint8)
    path = tmp_path / "a.tif"
    match how:
        case "png":
            return save(tmp_path / "a.png", with_alpha)
        case "alpha":
            return write_map(path, with_alpha)
        case "16-bit alpha":
            return write_map(path, with_alpha * np.uint16(257), photometric="RGB", alpha="YES")
        case "mask":
            return write_map(path, hidden, mask=HOLDS_DATA)
        case "mask file":
            with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
                return write_map(path, hidden, mask=HOLDS_DATA)
        case "nan":
            return write_map(path, np.where(HOLDS_DATA[..., None], IMAGE / 255, np.nan))
    image = IMAGE if how >= 0 else IMAGE.astype(np.int16)
    image = np.where(HOLDS_DATA[..., None], image * (image > 99), how).astype(image.dtype)
    return write_map(path, image, nodata=how)


@pytest.mark.parametrize(
    "how", ["png", "alpha", "16-bit alpha", "mask", "mask file", "nan", 0, 255, -9999]
)
def test_pixels_without_data_get_no_class_and_no_area(predict, colour_model, tmp_path, how):
    path, expected = without_data(tmp_path, how), np.where(HOLDS_DATA, LABELS, 255)
    assert predict(path, "--scale", 1) == 0
    assert_array_equal(pixels(tmp_path / "out/ids" / path.name), expected)
    assert_array_equal(Predictor(colour_model, 1)(path), expected)
    assert rows(tmp_path / "out")[1][2:] == [*map(str, np.bincount(LABELS[HOLDS_DATA]))]


@pytest.mark.parametrize("colour", [0, 255])
@pytest.mark.parametrize(
    "profile", [{}, {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"}]
)
def test_an_untagged_margin_holds_no_data_but_shadows_do(tmp_path, colour, profile):
    image = cv2.resize(PICTURE // 2 + 64, (3500, 3300))
    down, across = np.ogrid[:3300, :3500]
    reach = np.abs(down - 1650) + np.abs(across - 1750) - 2000
    image[reach > 0] = colour
    image[1200:1500, 1500:1900] = colour  # within the picture
    image[1640:1660, :20] = colour  # at the edge, but small
    image[:100, 1600:1900] = np.abs(colour - 12)  # at the edge, but not pure
    valid = validity(write_map(tmp_path / "a.tif", image, **profile))
    blur = 12 if profile else 0
    assert valid[reach <= -blur].all() and valid[reach > blur].mean() < 1e-3
    assert valid[reach > 0].mean() < 0.003


def test_glare_at_the_edge_is_no_white_margin(tmp_path):
    image = cv2.resize(PICTURE // 2, (600, 500))
    image[:200, :150] = image[-90:, -90:] = image[:60, 300:500] = 255
    assert validity(write_map(tmp_path / "a.tif", image)).all()


def test_the_fringe_that_jpeg_leaves_around_no_data_holds_none(tmp_path):
    inside = np.tri(500, 600, 100, dtype=bool)
    image = cv2.resize(PICTURE // 2 + 64, (600, 500)) * inside[..., None]
    path = write_map(tmp_path / "a.tif", image, nodata=0, compress="jpeg", photometric="ycbcr")
    assert validity(path).sum() == pytest.approx(inside.sum(), rel=0.002)


def test_a_night_photo_keeps_its_black(tmp_path):
    night = np.pad(IMAGE, ((200, 0), (100, 100), (0, 0)))
    for name in ("a.png", "a.tif"):
        assert validity(save(tmp_path / name, night)).all()


@pytest.mark.parametrize("how", ["nodata", "sparse", "mask", "alpha", "untagged", "virtual"])
def test_empty_parts_are_known_without_decoding_them(tmp_path, monkeypatch, how):
    image = np.zeros((4096, 4096, 4), np.uint8)
    image[-48:, -64:] = np.dstack([PICTURE | 1, np.full((48, 64), 255)])
    image[:256, :256] = 255 if how in ("mask", "alpha") else 0  # flat, and yet data
    extra = {
        "nodata": {"nodata": 0},
        "sparse": {"nodata": 0, "sparse_ok": True},
        "mask": {"mask": image[..., 3] > 0},
    }
    bands = image if how == "alpha" else image[..., :3]
    path = write_map(
        tmp_path / "a.tif", bands, tiled=True, compress="deflate", **extra.get(how, {})
    )
    if how == "virtual":
        write_map(tmp_path / "part.tif", PICTURE | 1)
        part = (
            '<VRTRasterBand dataType="Byte"><NoDataValue>0</NoDataValue><SimpleSource>'
            '<SourceFilename relativeToVRT="1">part.tif</SourceFilename><SourceBand>{}</SourceBand>'
            '<SrcRect xOff="0" yOff="0" xSize="64" ySize="48"/>'
            '<DstRect xOff="4032" yOff="4048" xSize="64" ySize="48"/>'
            "</SimpleSource></VRTRasterBand>"
        )
        (path := tmp_path / "a.vrt").write_text(
            '<VRTDataset rasterXSize="4096" rasterYSize="4096">'
            f"{''.join(map(part.format, '123'))}</VRTDataset>"
        )
    decoded, read = [], rasterio.io.DatasetReader.read

    def counted(dataset, *bands, window, **others):
        decoded.append(Box(*np.transpose(window).ravel()).area)
        return read(dataset, *bands, window=window, **others)

    monkeypatch.setattr(rasterio.io.DatasetReader, "read", counted, raising=False)
    assert_array_equal(validity(path), image[..., 3] > 0)
    assert 0 < sum(decoded) < 0.3 * 4096**2


def test_a_virtual_raster_may_name_only_local_files(tmp_path):
    page = (
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand dataType="Byte"><SimpleSource>'
        '<SourceFilename relativeToVRT="1">{}</SourceFilename></SimpleSource></VRTRasterBand>'
        "</VRTDataset>"
    )
    (tmp_path / "inner.vrt").write_text(page.format("/vsicurl/http://127.0.0.1:9/a.tif"))
    (tmp_path / "outer.vrt").write_text(page.format("inner.vrt"))
    with pytest.raises(
        InputError, match=r"outer\.vrt: its part /vsicurl/.* is missing, or is no local file"
    ):
        read_image(tmp_path / "outer.vrt")


def test_a_damaged_map_is_named_and_the_rest_finished(predict, tmp_path, capsys):
    path = write_map(tmp_path / "in/a.tif", np.tile(PICTURE, (9, 9, 1)), compress="deflate")
    path.write_bytes(path.read_bytes()[:50_000])
    save(tmp_path / "in/b.png", IMAGE)
    assert predict(tmp_path / "in") == 1
    assert "a.tif: cannot be read as an image" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out/ids").iterdir()] == ["b.png"]
