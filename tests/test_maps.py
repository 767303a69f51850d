"""Maps: their GeoTIFF, their areas on the ground, their polygons, and `--area`."""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import shapely
from numpy.testing import assert_array_equal
from rasterio import features

from eagle_d2 import Predictor
from eagle_d2.media import open_source
from eagle_d2.runtime import pipeline

from .helpers import COLOURS, IMAGE, LABELS, blocks, map_ids, pixels, rows, save, write_map

from pyogrio import raw  # isort: skip

NAMES = ("road", "tree", "other")
WEST, NORTH = 500_000, 5_000_000


def blobs(height, width, seed=0):
    """Round shapes, which cross the borders of parts at every angle."""
    coarse = np.random.default_rng(seed).random((height // 40, width // 40, 3))
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC).argmax(2)


def painted(labels):
    return np.vstack([COLOURS, np.zeros((253, 3))]).astype(np.uint8)[labels]


def square_metres(directory):
    return np.array([row[2:] for row in rows(directory, "square_metres.csv")[1:]], float)


def gdal_tool(name, *arguments):
    program = shutil.which(
        name, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    )
    if program is None:
        pytest.skip(f"needs {name}")
    environment = os.environ | {"PROJ_DATA": pyproj.datadir.get_data_dir()}
    ended = subprocess.run([program, *arguments], capture_output=True, text=True, env=environment)
    assert (ended.returncode, ended.stderr) == (0, "")
    return json.loads(ended.stdout)


@pytest.fixture
def small_parts(monkeypatch):
    """So that a small map has several stripes of several parts."""
    monkeypatch.setattr(pipeline, "_MAP_PART", 512)
    monkeypatch.setattr(pipeline, "_STRIPE", 512)


def test_gdals_own_tools_read_the_results(predict, tmp_path):
    labels = blobs(1111, 2333)
    labels[:600, :700] = 255
    source = write_map(tmp_path / "site.tif", painted(labels), nodata=0, tiled=True)
    assert predict(source, "--scale", 1, "--save", "polygons") == 0
    path = tmp_path / "out/ids/site.tif"
    assert_array_equal(map_ids(path), labels)
    for level in range(4):
        with rasterio.open(path, overview_level=level) as overview:
            assert_array_equal(overview.read(1), labels[:: 2 << level, :: 2 << level])

    given, about = (gdal_tool("gdalinfo", "-json", file) for file in (source, path))
    assert all(about[key] == given[key] for key in ("size", "coordinateSystem", "geoTransform"))
    (band,) = about["bands"]
    assert about["metadata"]["IMAGE_STRUCTURE"]["COMPRESSION"] == "DEFLATE"
    assert (band["block"], band["noDataValue"], band["categories"]) == ([512, 512], 255, [*NAMES])
    assert band["colorTable"]["entries"][:2] == [[128, 64, 128, 255], [0, 128, 0, 255]]
    assert max(band["overviews"][-1]["size"]) <= 256
    (layer,) = gdal_tool("ogrinfo", "-json", "-so", tmp_path / "out/polygons/site.gpkg")["layers"]
    assert [field["name"] for field in layer["fields"]] == ["class", "square_metres"]
    assert layer["featureCount"] > 100 and "32633" in str(layer["geometryFields"])


@pytest.mark.parametrize("size", [(1, 1), (1, 700), (3, 257), (513, 2)])
def test_maps_of_odd_sizes(predict, tmp_path, size):
    labels = blocks(0, 3, 528, 704)[: size[0], : size[1]]
    source = write_map(tmp_path / "a.tif", painted(labels))
    assert predict(source, "--scale", 1, "--save", "overlay", "polygons") == 0
    assert_array_equal(map_ids(tmp_path / "out/ids/a.tif"), labels)


def test_a_map_without_any_data(predict, tmp_path, network_passes):
    source = write_map(tmp_path / "a.tif", 0 * IMAGE, nodata=0)
    assert predict(source, "--save", "overlay", "polygons") == 0 and not network_passes
    assert (map_ids(tmp_path / "out/ids/a.tif") == 255).all() and not square_metres(
        tmp_path / "out"
    ).any()


@pytest.mark.parametrize("kind", ["COG", "BigTIFF", "VRT", "world file", "TIFF's world file"])
def test_every_kind_of_map_keeps_its_place(predict, tmp_path, kind):
    plain, path = write_map(tmp_path / "plain.tif", IMAGE), tmp_path / "a.tif"
    if "world file" in kind:
        path = save(tmp_path / ("a.tif" if "TIFF" in kind else "a.png"), IMAGE)
        world = [0.1, 0, 0, -0.1, WEST + 0.05, NORTH - 0.05]
        sidecar = path.with_suffix(".tfw" if "TIFF" in kind else ".pgw")
        sidecar.write_text("\n".join(map(str, world)), newline="\r\n")
        path.with_suffix(".prj").write_text(pyproj.CRS(32633).to_wkt("WKT1_ESRI"))
    elif kind == "BigTIFF":
        rasterio.shutil.copy(plain, path, bigtiff="YES")
    else:
        rasterio.shutil.copy(
            plain, path := tmp_path / ("a.vrt" if kind == "VRT" else "a.tif"), kind
        )
    assert predict(path) == 0
    with rasterio.open(tmp_path / "out/ids/a.tif") as result, rasterio.open(plain) as given:
        assert result.crs.to_epsg() == 32633 and result.transform.almost_equals(given.transform)
        assert_array_equal(result.read(1), LABELS)
    assert square_metres(tmp_path / "out").sum() == pytest.approx(48 * 64 / 100, rel=0.002)


def test_a_world_file_alone_gives_a_place_but_no_square_metres(predict, tmp_path, capsys):
    (tmp_path / "a.pgw").write_text("0.2\n0\n0\n-0.2\n1000.1\n1999.9\n")
    assert predict(save(tmp_path / "a.png", IMAGE)) == 0
    assert (
        "Scale 2, by the map's pixels of 20 cm, to 10 cm; that size is a guess"
        in capsys.readouterr().out
    )
    assert not (tmp_path / "out/square_metres.csv").exists()
    with rasterio.open(tmp_path / "out/ids/a.tif") as result:
        assert result.crs is None and result.bounds == pytest.approx((1000, 1990.4, 1012.8, 2000))


# At 60 degrees north: a degree's length along and across, and Mercator's stretch, in closed form.
_W = math.sqrt(1 - 0.00669438 * 0.75)
_MERIDIAN, _PARALLEL = 6378137 * (1 - 0.00669438) / _W**3, 6378137 / _W / 2
_SITE_GRID = 'LOCAL_CS["site",UNIT["foot",0.3048]]'


@pytest.mark.parametrize(
    ("crs", "origin", "pixel", "down", "across"),
    [
        (32633, (WEST, NORTH), 0.05, 0.05, 0.05),
        (3857, (0, 8399737.89), 0.1, 0.05 * _MERIDIAN / 6378137, 0.1 * _PARALLEL / 6378137),
        (4326, (10, 60), 1e-6, math.radians(1e-6) * _MERIDIAN, math.radians(1e-6) * _PARALLEL),
        (2263, (990_000, 200_000), 0.25, 0.0762, 0.0762),
        (_SITE_GRID, (100, 100), 0.25, 0.0762, 0.0762),
    ],
    ids=["UTM", "Web Mercator", "degrees", "feet", "site grid"],
)
def test_areas_and_scale_are_true_on_the_ground(
    predict, colour_model, tmp_path, crs, origin, pixel, down, across
):
    source = write_map(tmp_path / "a.tif", painted(blobs(400, 480)), crs, origin, pixel)
    assert predict(source, "--save", "polygons") == 0
    counts = np.array(rows(tmp_path / "out")[1][2:], int)
    assert square_metres(tmp_path / "out")[0] == pytest.approx(counts * down * across, rel=0.002)
    *_, (names, areas) = raw.read(tmp_path / "out/polygons/a.gpkg")
    sums = [areas[names == name].sum() for name in NAMES]
    assert sums == pytest.approx(counts * down * across, rel=0.01)
    size = Predictor(colour_model).scale_of(source).size
    assert size == pytest.approx((400 * down / 0.1, 480 * across / 0.1), abs=1)


@pytest.mark.parametrize("scale", [0.37, 1, 1.9])
@pytest.mark.parametrize("profile", [{"tiled": True}, {}])
def test_a_map_in_parts_equals_the_map_whole(colour_model, tmp_path, small_parts, scale, profile):
    image = painted(blobs(1100, 1200))
    predictor = Predictor(colour_model, scale, {"TEST.TILE_SIZE": 200})
    engine = predictor.engine
    predictor.engine = lambda tiles: engine(tiles.roll(9, 3))[..., ::2, ::2]  # tiles disagree
    in_parts = predictor(write_map(tmp_path / "a.tif", image, **profile))
    assert (in_parts != predictor(image)).mean() < 2e-4


def test_a_south_up_map_is_seen_north_up(colour_model, tmp_path):
    predictor = Predictor(colour_model, 1)
    predictor.engine = lambda tiles: tiles.roll(5, 2)  # it minds which way is up
    northwards = rasterio.Affine(0.1, 0, WEST, 0, 0.1, NORTH)
    flipped = write_map(tmp_path / "flipped.tif", IMAGE[::-1], transform=northwards)
    assert_array_equal(predictor(flipped)[::-1], predictor(write_map(tmp_path / "a.tif", IMAGE)))


def test_only_what_holds_data_is_computed(predict, tmp_path, network_passes):
    labels = np.full((5000, 6000), 255, np.uint8)
    labels[100:420, 5000:5400] = labels[4000:4320, 300:700] = blobs(320, 400)
    source = write_map(
        tmp_path / "a.tif", painted(labels), nodata=0, tiled=True, compress="deflate"
    )
    assert predict(source, "--scale", 1, "--set", "TEST.TILE_SIZE", 1024) == 0
    assert_array_equal(map_ids(tmp_path / "out/ids/a.tif"), labels)
    assert sum(math.prod(shape) for shape in network_passes) / 3 < 3 * (labels < 255).sum()
    assert max(pixels(tmp_path / "out/overlay/a.jpg").shape) == 4096


def test_what_is_held_does_not_grow_with_the_map(colour_model, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "_STRIPE", 200)
    predictor, most = Predictor(colour_model, 0.05, {"TEST.TILE_SIZE": 64}), []
    for side in (8192, 14336):
        image = np.broadcast_to(np.uint8(99), (side, side, 1))
        path = write_map(tmp_path / f"{side}.tif", image, nodata=0, tiled=True, compress="packbits")
        with open_source(path) as source:
            work, held = predictor.segmentation(source, predictor.scale_of(source)), []
            for part in work.parts():
                wanted = np.zeros(part.size, bool)
                wanted[0, [0, -1]] = True
                work.piece(part, wanted)
                held.append(len(work._scaled._cells) + len(work._field._results))
        most.append(max(held))
    assert most[1] < 1.5 * most[0]


@pytest.mark.parametrize("seed", range(3))
def test_polygons_are_valid_simple_uncut_and_leave_no_gap(predict, tmp_path, small_parts, seed):
    labels = blobs(700, 900, seed)
    labels[256:, 512:600] = 1  # ends exactly on the borders of parts
    specks = np.random.default_rng(seed).integers(0, 3, (30, 30))
    labels[240:270, 240:270] = specks
    labels[np.tri(700, 900, -500, dtype=bool)] = 255
    source = write_map(tmp_path / "a.tif", painted(labels), nodata=0)
    assert predict(source, "--scale", 1, "--save", "polygons") == 0
    _, _, shapes, (names, areas) = raw.read(tmp_path / "out/polygons/a.gpkg")
    polygons = shapely.from_wkb(shapes)
    assert shapely.is_valid(polygons).all() and shapely.coverage_is_valid(polygons, gap_width=0.01)
    whole = shapely.union_all(polygons)
    assert whole.geom_type == "Polygon" and not whole.interiors
    assert whole.area == pytest.approx((labels < 255).sum() / 100, rel=1e-3)
    assert areas == pytest.approx(shapely.area(polygons), rel=0.002)
    for index, name in enumerate(NAMES):
        regions = cv2.connectedComponents(np.uint8(labels == index), connectivity=4)[0] - 1
        assert (names == name).sum() == regions
    with rasterio.open(source) as file:
        drawn = zip(polygons, map(NAMES.index, names), strict=True)
        again = features.rasterize(
            drawn, labels.shape, 255, transform=file.transform, dtype="uint8"
        )
    assert (again == labels).mean() > 0.99
    steps = sum(
        len(ring) for shape, _ in features.shapes(np.uint8(labels)) for ring in shape["coordinates"]
    )
    assert shapely.get_num_coordinates(polygons).sum() < steps / 3


def write_plots(path, boxes, crs, names=None):
    """Boxes are (top, left, bottom, right) in the pixels of `write_map`'s default."""
    convert = pyproj.Transformer.from_crs(32633, crs, always_xy=True).transform
    plots = [
        shapely.box(WEST + left / 10, NORTH - bottom / 10, WEST + right / 10, NORTH - top / 10)
        for top, left, bottom, right in boxes
    ]
    shapes = shapely.to_wkb(shapely.transform(plots, convert, interleaved=False))
    fields = ([np.array(names, object)], ["Name"]) if names else ([], [])
    raw.write(
        str(path),
        shapes,
        *fields,
        driver="KML" if path.suffix == ".kml" else None,
        crs=f"EPSG:{crs}",
        geometry_type="Polygon",
    )
    return path


@pytest.mark.parametrize(
    ("name", "crs"), [("a.geojson", 4326), ("a.gpkg", 3857), ("a.shp", 32633), ("a.kml", 4326)]
)
def test_an_area_limits_the_work_and_the_sums(predict, tmp_path, network_passes, name, crs):
    labels = blocks(0, 3, 1600, 2400)
    source = write_map(tmp_path / "map.tif", painted(labels), tiled=True)
    boxes = [(100, 1900, 300, 2200), (200, 2100, 400, 2500), (5000, 0, 5100, 100)]
    plots = write_plots(tmp_path / name, boxes, crs, ["north field", "=côte", "elsewhere"])
    assert predict(source, "--area", plots, "--scale", 1, "--set", "TEST.TILE_SIZE", 256) == 0
    expected = np.full_like(labels, 255)
    table = rows(tmp_path / "out")[1:]
    for (top, left, bottom, right), row in zip(boxes, table, strict=True):
        part = expected[top:bottom, left:right] = labels[top:bottom, left:right]
        assert row[2:] == [*map(str, np.bincount(part.ravel(), minlength=3))]
    assert [row[1] for row in table] == ["north field", "'=côte", "elsewhere"]
    assert_array_equal(map_ids(tmp_path / "out/ids/map.tif"), expected)
    assert square_metres(tmp_path / "out").sum(1) == pytest.approx([600, 600, 0], rel=0.002)
    assert sum(math.prod(shape) for shape in network_passes) / 3 < labels.size / 3


def test_areas_that_cannot_be_used_are_named(predict, tmp_path, capsys):
    source = write_map(tmp_path / "map.tif", IMAGE)
    near = write_plots(tmp_path / "near.shp", [(0, 0, 9, 9)], 32633)
    unplaced = write_plots(tmp_path / "unplaced.shp", [(0, 0, 9, 9)], 32633)
    unplaced.with_suffix(".prj").unlink()
    (tmp_path / "point.geojson").write_text('{"type": "Point", "coordinates": [15, 45]}')
    (tmp_path / "metres.geojson").write_text(
        shapely.to_geojson(shapely.box(WEST, NORTH, WEST + 1, NORTH + 1))
    )
    plots = write_plots(tmp_path / "typo.geojson", [(0, 0, 9, 9)] * 2, 4326)
    plots.write_text("Poligon".join(plots.read_text().rsplit("Polygon", 1)))
    (tmp_path / "broken.gpkg").write_text("nothing")
    for picture, area, message in (
        (
            source,
            write_plots(tmp_path / "far.gpkg", [(999, 0, 1999, 9)], 4326),
            "far.gpkg lies on it",
        ),
        (source, plots, "typo.geojson: its feature 1, counted from 0, has no sound shape"),
        (source, unplaced, "unplaced.shp: has no coordinate system"),
        (source, tmp_path / "point.geojson", "point.geojson: holds no polygon"),
        (source, tmp_path / "metres.geojson", "metres.geojson: its coordinates do not fit"),
        (source, tmp_path / "broken.gpkg", "broken.gpkg: cannot be read as polygons"),
        (source, tmp_path / "missing.gpkg", "missing.gpkg: --area needs a file"),
        (save(tmp_path / "a.png", IMAGE), near, "a.png: is not georeferenced"),
    ):
        assert predict(picture, "--area", area) == 1
        assert message in capsys.readouterr().err


def test_real_maps(real_data, tmp_path, predict):
    maps, river = real_data("sites/maps"), real_data("samples/rasters") / "river_black_margin.tif"
    assert predict(maps / "nepal.tif", river, "--save", "ids", model="street_to_uavid/fast") == 0
    with rasterio.open(river) as file:
        black = (file.read().max(0) <= 2).astype(np.uint8)
    margin = cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((25, 25))) > 0
    ids = map_ids(tmp_path / "out/ids" / river.name)
    assert (ids[margin] == 255).all() and (ids == 255).sum() < 1.03 * margin.sum()

    assert sum(map(int, rows(tmp_path / "out")[1][2:])) == 8_388_223  # as its mask band counts
    _, _, outlines, _ = raw.read(maps / "nepal.geojson")
    convert = pyproj.Transformer.from_crs(4326, 3857, always_xy=True).transform
    outlines = shapely.transform(shapely.from_wkb(outlines), convert, interleaved=False)
    with rasterio.open(tmp_path / "out/ids/nepal.tif", overview_level=2) as file:
        ids, true = (
            file.read(1),
            features.rasterize(outlines, file.shape, transform=file.transform) > 0,
        )
    assert ((ids == 1) & true).sum() / ((ids == 1) | (true & (ids < 255))).sum() > 0.45
