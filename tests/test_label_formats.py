"""Labels as the tools save them."""

import base64
import io
import json
import pickle
import shutil

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pycocotools import mask as run_length

from eagle_d2.errors import InputError
from eagle_d2.media import Box
from eagle_d2.media.footage import Shot
from eagle_d2.media.labels import Kind, Mask, PictureLabels, Shape, with_background

from . import label_tools as tools
from .helpers import COLOURS, IMAGE, LABELS, blocks, noise, save, write_map
from .label_tools import (
    HEIGHT,
    MASK_TOOLS,
    OBJECTS,
    OUTLINE_TOOLS,
    WIDTH,
    corners,
    named,
    read,
    scene,
    shape,
    write,
    write_layer,
    write_shapes,
)
from .test_mutations import mutate

PREDICTED = np.array(["road", "tree", "other"], object)  # the colour model's classes


@pytest.fixture
def photos(tmp_path):
    return save(tmp_path / "photos/a.png", IMAGE).parent


@pytest.fixture
def ortho(tmp_path):
    return write_map(tmp_path / "ortho.tif", IMAGE)


def expected(tool, objects=OBJECTS):
    return scene(objects, "other" if tool in MASK_TOOLS else "")


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("tool", OUTLINE_TOOLS + MASK_TOOLS)
def test_each_export_gives_the_scene_and_names_what_fits_no_image(tool, zipped, photos, tmp_path):
    save(photos / "bare.png", IMAGE)
    tool(path := tmp_path / "export")
    if tool.__name__.startswith("coco"):
        tool(path / "more", stem="lost")
    else:
        tool(path, stem="lost")
    labels = read(shutil.make_archive(path, "zip", path) if zipped else path, photos)
    assert (named(pickle.loads(pickle.dumps(labels))) == expected(tool)).all()
    assert [shot.path.name for shot in labels.unlabelled] == ["bare.png"]
    (problem,) = labels.problems
    assert problem.startswith(str(path)) and "has no image lost" in problem
    assert labels.are_complete == (tool in OUTLINE_TOOLS and tool is not tools.labelme)


@pytest.mark.parametrize("tool", OUTLINE_TOOLS + MASK_TOOLS)
def test_labels_may_lie_among_the_footage(tool, photos):
    tool(photos)
    labels = read(photos, photos)
    assert (named(labels) == expected(tool)).all() and not labels.unlabelled


def test_camvids_ending_marks_a_mask_only_beside_its_list(photos):
    save(photos / "a_L.png", np.array(tools.RGB)[tools.ids_of()])
    write(photos / "classes.txt", "\n".join(tools.NAMES))
    with pytest.raises(InputError, match="holds no labels"):  # it may be of a left camera
        read(photos, photos)
    rows = zip(tools.RGB, tools.NAMES, strict=True)
    write(photos / "label_colors.txt", "".join(f"{r} {g} {b}\t{at}\n" for (r, g, b), at in rows))
    labels = read(photos, photos)
    assert [picture.shot.path.name for picture in labels.pictures] == ["a.png"]
    assert (named(labels) == scene(rest="other")).all()


def test_every_shape_of_labelme(photos, tmp_path):
    Image.fromarray(np.uint8([[255, 0, 255], [255, 255, 255]])).save(png := io.BytesIO(), "png")
    shapes = [
        shape("polygon", [[0, 0], [10, 0], [10, 10], [5, 10], [5, 5], [0, 5]]),
        shape("rectangle", [[20, 8], [12, 2]], "rectangle"),
        shape("circle", [[40, 12], [46, 20]], "circle"),
        shape("line", [[0.5, 30.5], [9.5, 30.5]], "line"),
        shape("linestrip", [[0.5, 35.5], [4.5, 35.5], [4.5, 39.5]], "linestrip"),
        shape("point", [[64, 48]], "point"),
        shape("points", [[20.2, 40.7], [22, 40]], "points"),
        shape("mask", [[30, 40], [32, 41]], "mask", mask=base64.b64encode(png.getvalue()).decode()),
        shape("__ignore__", [[0, 0], [2, 2]], "rectangle"),
        shape("polygon", corners(100, 100, 120, 120)),
    ]
    labels = read(write_shapes(tmp_path / "a.json", shapes), photos)
    names = named(labels)
    counts = {name: int((names == name).sum()) for name in labels.names}
    assert counts.pop("circle") == pytest.approx(np.pi * 100, abs=5)
    assert counts == {
        "polygon": 71, "rectangle": 48, "line": 10, "linestrip": 9, "point": 1, "points": 2,
        "mask": 5,
    }  # fmt: skip
    assert [*names[40, 30:33], names[47, 63]] == ["mask", "", "mask", "point"]
    assert "1 shape(s) of 'polygon' outside" in labels.problems[0]


def test_an_area_inside_a_later_one_shows(photos, tmp_path):
    assert (named(read(tools.labelme(tmp_path, OBJECTS[::-1]), photos)) == scene()).all()


def test_labels_of_a_smaller_copy_are_enlarged_and_of_another_shape_named(photos, tmp_path):
    halved = [shape(name, np.divide(corners(*box), 2).tolist()) for name, *box in OBJECTS]
    path = write_shapes(tmp_path / "a.json", halved, (24, 32))
    assert (named(read(path, photos)) == scene()).all()
    with pytest.raises(InputError, match="was drawn on 64x24 pixels, which is not the shape"):
        read(write_shapes(path, halved, (24, 64)), photos)


@pytest.mark.parametrize("tool", [tools.labelme, tools.coco_packed, tools.cvat])
@pytest.mark.parametrize(("orientation", "turns"), [(6, -1), (8, 1)])
def test_labels_of_the_stored_pixels_turn_with_the_photo(tool, orientation, turns, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(IMAGE).save(tmp_path / "a.jpg", exif=exif)
    tool(tmp_path / "export")
    names = named(read(tmp_path / "export", tmp_path / "a.jpg"))
    assert (names == np.rot90(expected(tool), turns)).all()


def test_namesakes_are_told_apart_by_their_folders(tmp_path):
    for at, folder in enumerate(("north", "south")):
        save(tmp_path / f"photos/{folder}/a.png", IMAGE)
        tools.labelme(tmp_path / f"labels/{folder}", OBJECTS[at : at + 1])
        content = json.loads((path := tmp_path / f"labels/{folder}/a.json").read_text())
        write(path, content | {"imagePath": "a.png"})
    labels = read(tmp_path / "labels", tmp_path / "photos")
    assert [set(named(labels, at).flat) for at in (0, 1)] == [{"", "road"}, {"", "car"}]
    with pytest.raises(InputError, match=r"could be of .*north.* or of .*south"):
        read(tools.labelme(tmp_path / "loose"), tmp_path / "photos")


def test_two_kinds_of_label_for_one_picture_are_ambiguous(photos, tmp_path):
    tools.labelme(tmp_path / "both"), tools.coco(tmp_path / "both")
    with pytest.raises(InputError, match=r"has labels both in .*LabelMe.*COCO"):
        read(tmp_path / "both", photos)


def test_coco_polygons_cover_what_pycocotools_paints(photos, tmp_path):
    ring = [5.3, 4.1, 58.8, 9.6, 31.2, 22.4, 49.5, 44.9, 9.7, 38.2]
    path = tools.coco(tmp_path, OBJECTS[:1], outline=lambda _: [ring])
    theirs = run_length.decode(run_length.frPyObjects([ring], HEIGHT, WIDTH))[..., 0] > 0
    assert ((named(read(path, photos)) == "road") != theirs).sum() < 0.02 * theirs.sum()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return save(tmp_path_factory.mktemp("shared") / "a.png", IMAGE)


@given(st.integers(0, 999), st.floats(0.01, 1), st.booleans())
def test_any_run_lengths_give_their_pixels(shared, seed, share, packed):
    inside = np.random.default_rng(seed).random((HEIGHT // 4, WIDTH)).repeat(4, 0) < share
    encode = tools.packed_runs if packed else tools.listed_runs
    path = tools.coco(shared.parent, OBJECTS[:1], outline=lambda _: encode(inside))
    assert ((named(read(path, shared)) == "road") == inside).all()


def test_boxes_and_ignored_areas_are_not_taken_for_background(photos, tmp_path):
    content = json.loads((path := tools.coco_packed(tmp_path)).read_text())
    content["categories"][2]["name"] = "ignore"  # the car
    content["annotations"][0] |= {"segmentation": [], "bbox": [40, 6, 16, 12]}  # the tree
    labels = read(write(path, content), photos)
    assert "1 object(s) with only a box" in labels.problems[0]
    objects = [OBJECTS[0], *(("", *box) for _, *box in OBJECTS[1:])]
    assert (named(with_background(labels, True)[0]) == scene(objects, "other")).all()


@pytest.mark.parametrize("tool", [tools.yolo, tools.cvat])
@pytest.mark.parametrize(("marked", "pictures"), [(1, 1), (3, 4)])
def test_blank_pictures_are_background_unless_most_are_blank(tool, marked, pictures, tmp_path):
    for at in range(4):
        save(tmp_path / f"photos/{at}.png", IMAGE)
        tool(tmp_path / "export", OBJECTS * (at < marked), str(at))
    assert len(read(tmp_path / "export", tmp_path / "photos").pictures) == pictures


@pytest.mark.parametrize(("second", "white"), [(255, "roof"), (1, "")])
def test_white_is_the_class_unless_a_mask_holds_its_id(second, white, photos, tmp_path):
    save(photos / "b.png", IMAGE)
    save(tmp_path / "masks/a.png", 255 * (LABELS == 1))
    save(tmp_path / "masks/b.png", second * (LABELS == 1))
    write(tmp_path / "masks/classes.txt", "background\nroof\n")
    labels = read(tmp_path / "masks", photos)
    assert (named(labels) == np.where(LABELS == 1, white, "other")).all()
    assert (named(labels, 1) == np.where(LABELS == 1, "roof", "other")).all()


@pytest.mark.parametrize(
    ("tool", "file", "text", "message"),
    [
        (tools.yolo, "labels/train/a.txt", "7 .1 .1 .5 .1 .5 .5", r"line 1: .*has no class 7"),
        (tools.yolo, "labels/train/a.txt", "0 10 10 50 10 50 40", "from 0 to 1"),
        (tools.yolo, "data.yaml", None, "no data.yaml or classes.txt"),
        (tools.cvat, "labelmap.txt", None, "nothing says what its values mean"),
        (tools.cvat, "labelmap.txt", "background:0,0,0::\nroad:128,64,128::", "unknown label col"),
        (tools.cvat, "labelmap.txt", "background:0,0,0::\nroad:128,64::", "line 2: is not a class"),
        (tools.voc, "class_names.txt", "background\nroad\ncar", "unknown label value 3"),
        (tools.labelme, "a.json", '{"shapes": [{"label": "x"}]}', r"a\.json: .*lacks 'points'"),
        (tools.labelme, "a.json", "[]", "is not LabelMe's, COCO's or GeoJSON"),
    ],
)
def test_faulty_exports_are_named(tool, file, text, message, photos, tmp_path):
    tool(folder := tmp_path / "export")
    (folder / file).unlink() if text is None else write(folder / file, text)
    with pytest.raises(InputError, match=message):
        named(read(folder, photos))


@pytest.mark.parametrize("crs", [4326, 3857, 32633, 32634])
@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp"])
def test_layers_in_any_system(suffix, crs, ortho, tmp_path):
    path = tools.layer(tmp_path / f"x.{suffix}", [*OBJECTS, ("pool", 900, 0, 910, 9)], crs)
    labels = read(path, ortho)
    assert (named(labels) == scene()).all() and "pool" not in labels.names
    assert "1 of 4 features off the map (counted from 0: 3 pool)" in labels.problems[0]


@pytest.mark.parametrize("name", ["x.geojson", "x.json"])
def test_a_feature_that_gdal_would_skip_is_named(name, ortho, tmp_path):
    content = json.loads(tools.layer(tmp_path / "whole.geojson").read_bytes())
    content["features"][1]["type"] = "feature"
    with pytest.raises(InputError, match=f'{name}: .*feature 1, counted from 0, needs "type"'):
        read(write(tmp_path / name, content), ortho)


def test_geojson_may_have_a_feature_on_each_line(ortho, tmp_path):
    features = json.loads(tools.layer(tmp_path / "whole.geojson").read_bytes())["features"]
    path = write(tmp_path / "x.geojson", "\n".join(map(json.dumps, features)))
    assert (named(read(path, ortho)) == scene()).all()


@pytest.mark.parametrize(
    ("fields", "field", "names"),
    [
        ({"osm_id": ["1", "2"]}, None, ("roofs",)),
        ({"Class": ["Pool", "pool"], "name": ["a", "b"]}, None, ("Pool",)),
        ({"class_id": [3.0, 4.0]}, None, ("3", "4")),
        ({"kind": ["b", "a"], "owner": ["x", "y"]}, "KIND", ("a", "b")),
        ({"building": ["yes", "house"], "name": ["a", "b"]}, "building", ("building",)),
        ({"building": ["yes", "no"]}, None, ("building", "other")),
        ({"kind": ["b", "a"], "owner": ["x", "y"]}, None, r"--class-field .*kind \(as 'b'\), own"),
        ({"kind": ["b", "a"]}, "type", "has no field 'type', but kind"),
    ],
)
def test_the_field_of_classes(fields, field, names, ortho, tmp_path):
    boxes = [shapely.box(*box) for _, *box in OBJECTS[1:]]
    path = write_layer(tmp_path / "roofs.gpkg", boxes, fields)
    if isinstance(names, str):
        with pytest.raises(InputError, match=names):
            read(path, ortho, class_field=field)
    else:
        assert read(path, ortho, class_field=field).names == names


def test_points_lines_and_holes_of_a_layer(ortho, photos, tmp_path):
    ring = shapely.box(0, 0, 10, 10).difference(shapely.box(2, 2, 8, 8))
    shapes = [shapely.MultiPoint([(20.5, 3.5), (30.5, 3.5)]), ring.exterior, ring]
    path = write_layer(tmp_path / "x.gpkg", shapes, {"class": ["a", "b", "c"]}, 32633)
    (picture,) = read(path, ortho).pictures
    assert [mark.kind for mark in picture.marks] == [Kind.POINT] * 2 + [Kind.STROKE, Kind.AREA]
    assert (picture.with_marks(picture.marks[3:]).rasterise() == 2).sum() == 64
    with pytest.raises(InputError, match="no footage is georeferenced"):
        read(path, photos)


@pytest.mark.parametrize(
    ("tool", "tiles", "is_whole"), [(None, 1, False), (None, 2, True), (tools.coco, 1, True)]
)
def test_outlines_in_a_corner_speak_for_all_of_a_tile(tool, tiles, is_whole, tmp_path):
    for stem in "ab"[:tiles]:
        write_map(tmp_path / f"maps/{stem}.tif", IMAGE)
    path = tool(tmp_path, OBJECTS[2:]) if tool else tools.layer(tmp_path / "x.gpkg", OBJECTS[2:])
    labels, notes = with_background(read(path, tmp_path / "maps"), guesses_extent=True)
    assert (named(labels)[-1, 0], len(notes)) == (("other", 0) if is_whole else ("", 1))


def test_a_label_raster_lies_by_its_georeferencing(ortho, tmp_path):
    south_up = rasterio.Affine(0.2, 0, 500_000, 0, 0.2, 5_000_000 - 4.8)
    left_half = tools.ids_of()[::-2, :32:2, None]
    write_map(tmp_path / "masks/ortho.tif", left_half, transform=south_up)
    write(tmp_path / "masks/classes.txt", "\n".join(tools.NAMES))
    names = named(read(tmp_path / "masks", ortho))
    assert (names[:, :32] == scene(rest="other")[:, :32]).all() and not names[:, 32:].any()


@pytest.mark.parametrize("kind", ["ids", "colour"])
def test_a_predict_folder_gives_whichever_mask_was_corrected(kind, predict, photos, tmp_path):
    assert predict(photos) == 0
    ids = np.array(Image.open(tmp_path / "out/ids/a.png"))
    mask = np.array(Image.open(path := tmp_path / f"out/{kind}/a.png"))
    mask[:8], ids[:8] = mask[LABELS == 1][0], 1
    save(path, mask)
    assert (named(read(tmp_path / "out", photos)) == PREDICTED[ids]).all()


def test_a_predicted_map_is_read_by_its_ids(predict, tmp_path):
    valid = np.full(LABELS.shape, 255, np.uint8)
    valid[:, :16] = 0
    ortho = write_map(tmp_path / "ortho.tif", IMAGE, mask=valid)
    assert predict(ortho, "--colour", "road", "white", "--colour", "tree", "white") == 0
    names = named(read(tmp_path / "out", ortho))
    assert (names == np.where(valid, PREDICTED[LABELS], "")).mean() > 0.97


@pytest.mark.parametrize("kind", ["labelme", "coco"])
def test_drafts_read_back(kind, predict, tmp_path):
    rows, columns = np.mgrid[:240, :320]
    rings = (np.hypot(rows - 110, columns - 150) // 23).astype(int) % 3  # each lies in a hole
    for name, ids in (("north/a", rings), ("south/a", blocks(1, 3, 240, 320))):
        alpha = 255 * (np.hypot(rows - 110, columns - 160) > 9)
        pixels = COLOURS[ids] + noise(0, 240, 320) // 8
        save(tmp_path / f"photos/{name}.png", np.dstack([pixels, alpha]))
    assert predict(tmp_path / "photos", "--save", "ids", kind) == 0
    with pytest.raises(InputError, match=f"Name the one that you corrected: .*ids, .*{kind}"):
        read(tmp_path / "out", tmp_path / "photos")
    masks = read(tmp_path / "out/ids", tmp_path / "photos")
    truths = [named(masks, at) for at in (0, 1)]
    shutil.rmtree(tmp_path / "out/ids")
    for labels in (
        read(tmp_path / "out", tmp_path / "photos"),
        read(tmp_path / "out" / kind, tmp_path / "out" / kind),
    ):
        assert not labels.problems
        for at, truth in enumerate(truths):
            assert (named(labels, at) == truth).mean() >= 0.98 and not named(labels, at)[110, 160]


_POINTS = st.tuples(st.floats(0, WIDTH - 0.01), st.floats(0, HEIGHT - 0.01))


@given(st.lists(st.lists(_POINTS, min_size=3, max_size=6), max_size=4), st.integers(5, 40))
def test_the_boxes_of_a_picture_add_up_to_it(rings, side):
    # Off the pixels' centres, where either side may take a pixel.
    shift = (0.013, 0.0071828)  # or a diagonal would still run through them
    marks = [Shape.area(at, np.round(ring) * 0.987 + shift) for at, ring in enumerate(rings)]
    areas = [mark for mark in marks if mark.kind is Kind.AREA]
    ids = np.where(blocks(side, 3) == 0, 9, 255).astype(np.uint8)
    picture = PictureLabels(Shot(None, None), (HEIGHT, WIDTH), [*areas, Mask.of(ids)])
    joined = np.full((HEIGHT, WIDTH), 255, np.uint8)
    for box in picture.boxes((side, side)):
        joined[box.slices] = picture.rasterise(box)
    assert (joined == picture.rasterise()).all()


@given(_POINTS, st.integers(1, 16), st.booleans())
def test_shrinking_loses_no_click(point, factor, as_mask):
    picture = PictureLabels(Shot(None, None), (HEIGHT, WIDTH), [Shape.point(1, *point)])
    if as_mask:
        picture = picture.with_marks([Mask.of(picture.rasterise())])
    size = HEIGHT // factor, WIDTH // factor
    (found,) = np.argwhere(picture.rasterise(Box.of(picture.size), size) == 1)
    assert abs(found + 0.5 - np.multiply(point[::-1], size) / picture.size).max() <= 1.1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("tool", [*OUTLINE_TOOLS, tools.cvat, tools.layer])
def test_damaged_label_files_give_labels_or_a_message(tool, tmp_path):
    ortho, folder = write_map(tmp_path / "a.tif", IMAGE), tmp_path / "export"
    path = tool(folder / "x.geojson" if tool is tools.layer else folder)

    def attempt(_):
        try:
            labels = read(folder, ortho)
            return len(labels.names), labels.pictures[0].rasterise()
        except InputError as error:
            assert str(folder) in str(error)
            raise InputError(path.name) from error

    for count, ids in mutate(path, 80, attempt, b' \n:-[]{},."0159eAz\xff\0'):
        assert ids.shape == (HEIGHT, WIDTH) and ((ids < count) | (ids == 255)).all()
