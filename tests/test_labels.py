"""A user's own labels: their files, how they lie on their images, and their classes' names."""

import json

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from eagle_d2.adaptation import SelfTraining
from eagle_d2.classes import ClassSet
from eagle_d2.classes.names import is_near_miss
from eagle_d2.cli import main
from eagle_d2.data import Frame, LabelFormat, get_dataset, trained_classes
from eagle_d2.data.pasting import Pasting
from eagle_d2.engine.data_check import check_data
from eagle_d2.errors import InputError

from .helpers import COLOURS, IMAGE, LABELS, blocks, configure, save, write_map, write_video

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

CLASSES = ClassSet(("road", "tree"))
FORMAT = LabelFormat.from_names(["road", "tree", "sky"])
IDS = {"road": 0, "tree": 1, "sky": 2}


@pytest.fixture
def own(config_file):
    """A config that trains on the folder `own`, or scores on it."""

    def describe(ids=IDS, classes=("road", "tree"), role="TRAIN", **entry):
        entry = {"NAME": "own", "IMAGES": "own/images", "LABELS": "own/labels", "IDS": ids} | entry
        sets = {"CUSTOM": [entry], "CLASSES": classes, "TRAIN": [], "TARGET": [], "TEST": []}
        content = {"DATASETS": sets | {role: ["own"]}, "ADAPTATION": {"METHODS": []}}
        config_file.write_text(json.dumps(content))
        return configure(config_file)

    return describe


def write_pair(root, labels=LABELS, name="a"):
    save(root / f"own/images/{name}.png", IMAGE)
    save(root / f"own/labels/{name}.png", labels)


def read_own():
    (frame,) = get_dataset("own").frames(labelled=True)
    return frame.read(CLASSES)[1]


@pytest.mark.parametrize(
    ("dtype", "bands", "profile"),
    [
        ("uint8", 1, {"nbits": 2}),
        ("uint8", 1, {"nbits": 4, "compress": "lzw"}),
        ("uint16", 3, {"photometric": "rgb"}),
        ("uint16", 3, {"driver": "PNG"}),
        ("uint8", 1, {"driver": "PNG", "nbits": 2}),
        ("uint8", 1, {"driver": "PNG", "nbits": 4}),
        ("float32", 1, {}),
        ("float64", 1, {"compress": "lerc"}),
        ("int8", 1, {}),
        ("uint64", 1, {}),
    ],
)
def test_ids_are_read_as_stored(tmp_path, dtype, bands, profile):
    path = tmp_path / ("a.png" if profile.pop("driver", None) else "a.tif")
    write_map(path, np.dstack([LABELS] * bands).astype(dtype), origin=None, **profile)
    assert_array_equal(FORMAT.read(path, CLASSES), LABELS)


def test_colours_of_a_tiff(tmp_path):
    table = LabelFormat(dict(zip(map(tuple, COLOURS.tolist()), IDS, strict=True)))
    indexed = Image.fromarray(LABELS.astype(np.uint8))
    indexed.putpalette(COLOURS.ravel().tolist())
    indexed.save(tmp_path / "palette.tif")
    deep = write_map(tmp_path / "deep.tif", IMAGE * np.uint16(257), origin=None)
    for path in (tmp_path / "palette.tif", deep, save(tmp_path / "plain.tif", IMAGE)):
        assert_array_equal(table.read(path, CLASSES), LABELS)


@pytest.mark.parametrize(
    ("dtype", "missing", "nodata", "ids"),
    [
        ("int32", -100, None, IDS | {"ignore": -100}),
        ("int16", -9999, -9999, IDS),
        ("float32", 255, None, IDS),
        ("float32", np.nan, None, IDS),
        ("float32", -3.4e38, -3.4e38, IDS),
        ("uint8", 255, 0, IDS),  # the table's own word on 0 counts
    ],
)
def test_pixels_without_data_are_ignored(own, root, dtype, missing, nodata, ids):
    values, expected = LABELS.astype(dtype), LABELS.copy()
    values[20], expected[20] = missing, 255
    save(root / "own/images/a.png", IMAGE)
    write_map(root / "own/labels/a.tif", values[..., None], nodata=nodata)
    own(ids)
    assert_array_equal(read_own(), expected)


def test_a_fraction_is_no_id(tmp_path):
    path = write_map(tmp_path / "a.tif", np.float32([[[1], [0.5]]]))
    with pytest.raises(InputError, match=r"a\.tif: unknown label value 0\.5"):
        FORMAT.read(path, CLASSES)


def test_label_rasters_are_aligned_by_their_georeferencing(tmp_path):
    image, ids = str(write_map(tmp_path / "a.tif", IMAGE)), LABELS.astype(np.uint8)[..., None]

    def read(values, **place):
        path = write_map(tmp_path / "label.tif", values, **place)
        return Frame(image, str(path), FORMAT).read(CLASSES)[1]

    south_up = rasterio.Affine(0.1, 0, 500_000, 0, 0.1, 5_000_000 - 4.8)
    assert_array_equal(read(ids), LABELS)
    assert_array_equal(read(ids[::-1], transform=south_up), LABELS)
    assert_array_equal(read(ids[::-1], transform=south_up, crs=None), LABELS)
    assert_array_equal(read(ids[::4, ::4], pixel=0.4), LABELS)
    # The southern zone's northings are greater by ten million.
    assert_array_equal(read(ids, crs=32733, origin=(500_000, 15_000_000)), LABELS)
    part = read(ids[:, 16:], origin=(500_001.6, 5_000_000))
    assert_array_equal(part, np.where(np.arange(64) < 16, 255, LABELS))
    with pytest.raises(InputError, match=r"label\.tif: .* lies outside .*a\.tif"):
        read(ids, origin=(600_000, 5_000_000))


def tagged(path, pixels, orientation):
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    Image.fromarray(pixels.astype(np.uint8)).save(path, exif=exif)
    return str(path)


@pytest.mark.parametrize("kind", ["png", "tif"])
@pytest.mark.parametrize(("orientation", "width"), [(2, 64), (3, 64), (4, 64), (6, 48)])
def test_an_untagged_label_of_a_turned_photo_is_ambiguous(tmp_path, kind, orientation, width):
    image, label = tagged(tmp_path / "a.png", IMAGE[:, :width], orientation), tmp_path / f"b.{kind}"
    frame = Frame(image, tagged(label, LABELS[:, :width], None), FORMAT)
    with pytest.raises(InputError, match=rf"b\.{kind}: .*a\.png .*Orientation#={orientation} "):
        frame.read_labels(CLASSES)
    tagged(label, LABELS[:, :width], orientation)
    shown, labels = frame.read(CLASSES)
    assert_array_equal(COLOURS[labels], shown)
    tagged(label, labels, 1)
    assert_array_equal(frame.read_labels(CLASSES), labels)


def test_a_png_may_have_its_tag_after_its_pixels(tmp_path):
    for path, content in ((tmp_path / "a.png", IMAGE), (tmp_path / "b.png", LABELS)):
        tagged(path, content, 3)
        data = path.read_bytes()
        tag, body = (data.index(name) - 4 for name in (b"eXIf", b"IDAT"))
        path.write_bytes(data[:tag] + data[body:-12] + data[tag:body] + data[-12:])
    shown, labels = Frame(str(tmp_path / "a.png"), str(tmp_path / "b.png"), FORMAT).read(CLASSES)
    assert_array_equal(shown, IMAGE[::-1, ::-1])
    assert_array_equal(labels, LABELS[::-1, ::-1])


def test_predicted_ids_are_labels_of_an_upside_down_photo(predict, tmp_path):
    image = tagged(tmp_path / "a.png", IMAGE, 3)
    assert predict(image) == 0
    frame = Frame(image, str(tmp_path / "out/ids/a.png"), FORMAT)
    assert_array_equal(frame.read_labels(CLASSES), LABELS[::-1, ::-1])


def test_a_labels_shape_tells_how_it_lies_on_a_photo_on_its_side(tmp_path):
    image = tagged(tmp_path / "a.jpg", IMAGE, 6)
    for drawn in (LABELS, np.rot90(LABELS, -1)):
        frame = Frame(image, tagged(tmp_path / "b.png", drawn, None), FORMAT)
        assert_array_equal(frame.read(CLASSES)[1], np.rot90(LABELS, -1))


@pytest.mark.parametrize("labels", ["own/images", "own/labels"])
def test_names_that_differ_by_their_role_are_paired(own, root, labels):
    places = ["0_1", "1_0", "-1_0", "10_0"]
    for place in places:
        save(root / f"own/images/tile_img_{place}.png", IMAGE)
        save(root / labels / f"tile_mask_{place}.png", LABELS)
    own(LABELS=labels)
    frames = get_dataset("own").frames(labelled=True)
    assert [frame.label[-8:] for frame in frames] == [frame.image[-8:] for frame in frames]
    assert len(frames) == len(get_dataset("own").frames(labelled=False)) == len(places)
    save(root / labels / "tile_label_0_1.png", LABELS)
    with pytest.raises(InputError, match=r"tile_img_0_1\.png: no label"):
        get_dataset("own").frames(labelled=True)


def test_labels_that_cannot_be_told_from_images_need_a_suffix(own, root):
    for name in ("a", "a_L"):
        save(root / f"own/images/{name}.png", LABELS)
    with pytest.raises(InputError, match="Set LABEL_SUFFIX"):
        check_data(own(LABELS="own/images"), training=True)


def test_links_add_no_frame_twice(own, root, tmp_path):
    write_pair(root, name="day/a")
    save(tmp_path / "elsewhere/b.png", IMAGE)
    save(root / "own/labels/more/b.png", LABELS)
    images = root / "own/images"
    links = {"self": images, "day/up": images, "above": root, "alias": images / "day"}
    links |= {"more": tmp_path / "elsewhere", "more/back": images, "twice": tmp_path / "elsewhere"}
    for name, target in links.items():
        (images / name).symlink_to(target)
    own()
    found = [frame.image for frame in get_dataset("own").frames(labelled=True)]
    assert found == [str(images / "day/a.png"), str(images / "more/b.png")]


def test_videos_in_a_target_folder_are_used(config_file, root):
    shown = [COLOURS[blocks(seed, 3)] for seed in range(3)]
    video = write_video(root / "air/images/0.mp4", shown)
    cfg = configure(config_file)
    frames = get_dataset("air").frames(labelled=False)
    assert len(frames) == 5 + 3 and get_dataset("air").frames(labelled=False) == frames
    for frame, expected in zip(frames[5:], shown, strict=True):
        assert np.abs(frame.read(CLASSES)[0] - expected).mean() < 4
    write_video(video, shown * 50)
    assert len(get_dataset("air").frames(labelled=False)) == 5 + 100
    video.write_text("no video")
    with pytest.raises(InputError, match=r"0\.mp4: cannot be read"):
        check_data(cfg, training=True)


@pytest.mark.parametrize("role", ["TRAIN", "TEST"])
@pytest.mark.parametrize("ids", [{"background": 0, "road": 1}, {"sky": 0, "road": 1, "tree": 2}])
def test_black_and_white_masks_are_not_ignored(own, root, config_file, capsys, role, ids):
    write_pair(root, 255 * (LABELS == 0))
    with pytest.raises(InputError, match=r"a\.png: .*255 is ignored unless IDS names it"):
        check_data(own(ids, ["road"] + ["tree"] * ("tree" in ids), role), training=True)
    assert main(["check-data", "--config-file", str(config_file)]) == 1
    check_data(own({"background": 0, "road": 255}, ["road"], role), training=True)
    assert_array_equal(read_own() == 0, LABELS == 0)


def test_one_white_mask_among_right_ones_is_named(own, root):
    write_pair(root, LABELS == 0)
    write_pair(root, 255 * (LABELS == 0), "b")
    with pytest.raises(InputError, match=r"b\.png: marks pixels with 255"):
        check_data(own({"background": 0, "road": 1}, ["road"]), training=True)
    check_data(own({"background": 0, "road": 1, "ignore": 255}, ["road"]), training=True)


@given(st.lists(st.sampled_from([str.upper, str.title, str.lower]), min_size=3, max_size=3))
def test_case_never_changes_a_class(spellings):
    first, second, third = spellings
    classes = ClassSet(tuple(map(first, ("road", "car", "tree", "person"))))
    classes = classes.withholding([second("tree")], names_known=False)
    categories = ("road", "static car", "vegetation", "person", "sky", "other", "ignore")
    assert [classes.index_of(third(name)) for name in categories] == [0, 1, 255, 2, 3, 3, 255]


def test_settings_name_classes_in_any_case(config_file):
    settings = {"DATASETS.CLASSES": ("Road", "Tree", "Person"), "INPUT.PASTE.CLASS": "PERSON"}
    cfg = configure(config_file, settings)
    pasting = Pasting.from_config(cfg)
    assert (pasting.class_index, pasting.onto[0]) == (2, 0)
    assert SelfTraining(cfg).unsmoothed.tolist() == [False, False, True, False]
    labels = get_dataset("street").frames(labelled=True)[0].read_labels(trained_classes(cfg))
    assert_array_equal(labels, np.array([0, 1, 3])[LABELS])


@pytest.mark.parametrize(
    ("first", "second", "near"),
    [
        ("Buildings", "building", True),
        ("bush", "bushes", True),
        ("body", "bodies", True),
        ("low_vegetation", "low vegetation", True),
        ("biulding", "building", True),
        ("Road", "road", False),
        ("truck", "track", False),
        ("train", "terrain", False),
        ("damaged roof", "undamaged roof", False),
        ("crop type 1", "crop type 2", False),
    ],
)
def test_near_misses(first, second, near):
    assert is_near_miss(first, second) == is_near_miss(second, first) == near


@pytest.mark.parametrize("role", ["TRAIN", "TEST"])
@pytest.mark.parametrize(("slip", "meant"), [("Trees", "tree"), ("ignored", "ignore")])
def test_a_near_miss_is_named(own, root, config_file, capsys, role, slip, meant):
    write_pair(root)
    with pytest.raises(InputError, match=f"'{slip}' is not '{meant}'"):
        check_data(own({"road": 0, slip: 1, "sky": 2}, role=role), training=True)
    assert main(["check-data", "--config-file", str(config_file)]) == 1
    assert f"'{slip}' is not '{meant}'" in capsys.readouterr().out


def test_no_category_of_a_public_data_set_is_a_near_miss_of_another():
    public = ("uavid", "camvid", "synthia", "cityscapes", "demo_car")
    layouts = [layout for name in public for layout in get_dataset(f"{name}_train").layouts]
    names = {name for layout in layouts for name in layout.label_format.categories.values()}
    assert len(names) > 25
    assert [(a, b) for a in names for b in names if is_near_miss(a, b)] == []


def test_a_class_without_pixels_cannot_be_trained(own, root, config_file, capsys):
    write_pair(root)
    for ids in (IDS, IDS | {"car": 3}):
        with pytest.raises(InputError, match=r"No pixel of DATASETS\.TRAIN belongs to car\. "):
            check_data(own(ids, ["road", "car"]), training=True)
    assert main(["check-data", "--config-file", str(config_file)]) == 1
    assert "belongs to car" in capsys.readouterr().err
    check_data(own(IDS, ["road", "car"], "TEST"), training=False)  # a site may have no cars
    with pytest.raises(InputError, match="differ only in case"):
        check_data(own(IDS, ["road", "Road"]), training=True)


def test_a_public_data_set_may_lack_a_usual_class(config_file, root):
    save(root / "camvid/train/a.png", IMAGE)
    save(root / "camvid/trainannot/a.png", LABELS + 3)
    camvid = {"DATASETS.TRAIN": ("camvid_train",), "DATASETS.CLASSES": ("road", "terrain", "pole")}
    check_data(configure(config_file, camvid), training=True)
    with pytest.raises(InputError, match="belongs to water"):
        check_data(configure(config_file, camvid | {"DATASETS.CLASSES": ("road", "water")}), True)
