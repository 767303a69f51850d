"""Drafts for LabelMe and COCO read back as the ids, and a user's corrections are never lost."""

import json
import shutil

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageDraw
from pycocotools.coco import COCO
from rasterio import features

from eagle_d2.classes import IGNORE
from eagle_d2.media.footage import find_footage
from eagle_d2.runtime import pipeline
from eagle_d2.runtime.outputs import OUTPUTS

from .helpers import COLOURS, IMAGE, LABELS, blocks, pixels, save, write_map, write_video
from .test_output_folders import contents, failing_at

NAMES = ["road", "tree", "other"]
DRAFTS = ("--save", "labelme", "coco", "--scale", 1)
COCO_FILE = "coco/annotations/instances_default.json"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def drafted(predict, tmp_path, out):
    """Drafts a picture whose ids are those. Gives its LabelMe shapes and its COCO file."""

    def call(ids):
        image = np.dstack([COLOURS[ids % 3], 255 * (ids != IGNORE)])
        assert predict(save(tmp_path / "a.png", image), *DRAFTS) == 0
        return shapes(out / "labelme/a.json"), COCO(out / COCO_FILE)

    return call


def shapes(path):
    listed = json.loads(path.read_bytes())["shapes"]
    return [(NAMES.index(shape["label"]), [*map(tuple, shape["points"])]) for shape in listed]


def as_labelme_fills(polygons, size):
    canvas = Image.new("L", size[::-1], IGNORE)
    for index, points in polygons:
        ImageDraw.Draw(canvas).polygon(points, fill=index, outline=index)
    return np.asarray(canvas)


def as_gdal_fills(polygons, size):
    rings = [({"type": "Polygon", "coordinates": [[*at, at[0]]]}, index) for index, at in polygons]
    return features.rasterize(rings, size, fill=IGNORE, dtype="uint8")


def as_coco_fills(coco, name="a.jpg"):
    (image,) = (image for image in coco.imgs.values() if image["file_name"] == name)
    ids = np.full((image["height"], image["width"]), IGNORE)
    for annotation in coco.imgToAnns[image["id"]]:
        mask = coco.annToMask(annotation) > 0
        assert annotation["area"] == mask.sum() and (ids[mask] == IGNORE).all()
        ids[mask] = NAMES.index(coco.cats[annotation["category_id"]]["name"])
    return ids


def read_back(polygons, coco, size):
    return as_labelme_fills(polygons, size), as_gdal_fills(polygons, size), as_coco_fills(coco)


def blobs(seed, cells, size=(360, 640)):
    coarse = np.random.default_rng(seed).random((cells, cells, 3))
    return cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC).argmax(2)


def correct(path):
    """As a tool saves it, with every field that it does not know."""
    content = json.loads(path.read_bytes())
    del content.get("shapes", content.get("annotations"))[0]
    path.write_text(json.dumps(content, indent=2))
    return path.read_bytes()


@pytest.mark.parametrize(("cells", "share_of_points"), [(5, 0.15), (20, 0.8)])
def test_outlines_are_only_as_fine_as_reading_back_needs(drafted, cells, share_of_points):
    ids = blobs(0, cells)
    polygons, coco = drafted(ids)
    assert all((filled == ids).mean() >= 0.98 for filled in read_back(polygons, coco, ids.shape))
    exact = sum(len(shape["coordinates"][0]) for shape, _ in features.shapes(ids.astype("uint8")))
    assert sum(len(points) for _, points in polygons) < share_of_points * exact


@pytest.mark.parametrize("size", [(24, 32), (1, 40), (1, 1)])
def test_noise_reads_back_too(drafted, size):
    ids = np.random.default_rng(0).choice([0, 1, 2, IGNORE], size, p=[0.6, 0.15, 0.15, 0.1])
    ids[0, 0] = 1
    assert all((filled == ids).mean() >= 0.98 for filled in read_back(*drafted(ids), size))


def test_holes_are_covered_in_labelme_and_masks_in_coco(drafted):
    ids = np.zeros((200, 300), int)
    ids[20:180, 20:140], ids[60:120, 60:100], ids[50:100, 200:250] = 1, 0, 2
    polygons, coco = drafted(ids)
    assert [(index, len(points)) for index, points in polygons] == [(0, 4), (1, 4), (2, 4), (0, 4)]
    for filled in read_back(polygons, coco, ids.shape):
        assert_array_equal(filled, ids)
    is_mask = {tuple(at["bbox"]): "counts" in at["segmentation"] for at in coco.anns.values()}
    assert is_mask == {
        (0, 0, 300, 200): True,
        (20, 20, 120, 160): True,
        (60, 60, 40, 60): False,
        (200, 50, 50, 50): False,
    }


def test_pixels_without_data_stay_unlabelled(drafted):
    ids = np.zeros((200, 300), int)
    ids[20:180, 20:140] = 1
    ids[60:120, 60:100] = ids[50:100, 200:250] = ids[:, 290:] = IGNORE
    polygons, coco = drafted(ids)
    by_labelme, *exact = read_back(polygons, coco, ids.shape)
    assert (by_labelme == ids).mean() > 0.999 and len(polygons) == 2
    for filled in exact:
        assert_array_equal(filled, ids)


def test_a_picture_without_data_has_no_shapes(drafted):
    polygons, coco = drafted(np.full((48, 64), IGNORE))
    assert (polygons, len(coco.anns), len(coco.imgs)) == ([], 0, 1)


def test_specks_go_but_a_class_of_small_things_stays(drafted):
    ids = np.zeros((300, 900), int)
    ids[:, 600:] = 1
    for left in range(50, 550, 100):
        ids[50:55, left : left + 5], ids[150:155, left : left + 5], ids[250, left] = 1, 2, 2
    polygons, coco = drafted(ids)
    assert [index for index, _ in polygons] == [0, 1, 2, 2, 2, 2, 2] and len(coco.anns) == 7


def test_each_draft_has_its_upright_picture(predict, tmp_path, out):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save(tmp_path / "in/top.png", IMAGE)
    (tmp_path / "in/dé").mkdir()
    Image.fromarray(np.rot90(IMAGE)).save(tmp_path / "in/dé/a.1.png", exif=exif)
    write_video(tmp_path / "in/v.mp4", [IMAGE] * 2, options={"crf": "0"})
    assert predict(tmp_path / "in", *DRAFTS) == 0
    coco, stems = COCO(out / COCO_FILE), ["dé/a.1", "top", "v/000000", "v/000001"]
    assert len(coco.imgs) == 4 and len(coco.anns) == len(coco.dataset["annotations"])
    for stem in stems:
        draft = out / f"labelme/{stem}.json"
        content = json.loads(draft.read_bytes())
        assert (content["imageHeight"], content["imageWidth"]) == LABELS.shape
        for path in (draft.parent / content["imagePath"], out / f"coco/images/default/{stem}.jpg"):
            assert (pixels(path).argmax(2) == LABELS).mean() > 0.98
        assert (as_gdal_fills(shapes(draft), LABELS.shape) == LABELS).mean() >= 0.98
        assert (as_coco_fills(coco, f"{stem}.jpg") == LABELS).mean() >= 0.98


def test_drafts_follow_corrected_ids(predict, tmp_path, out, network_passes):
    source = save(tmp_path / "a.png", IMAGE)
    assert predict(source, "--scale", 1) == 0
    save(out / "ids/a.png", 0 * LABELS + 1)
    network_passes.clear()
    assert predict(source, *DRAFTS) == 0 and not network_passes
    assert [index for index, _ in shapes(out / "labelme/a.json")] == [1]
    assert (as_coco_fills(COCO(out / COCO_FILE)) == 1).all()


def test_stopping_and_adding_footage_give_what_one_job_gives(predict, tmp_path, out):
    photos = [save(tmp_path / f"{index}.png", COLOURS[blocks(index, 3)]) for index in range(3)]
    footage = [*photos[:2], write_video(tmp_path / "v.mp4", [IMAGE] * 4), photos[2]]
    assert predict(*footage, *DRAFTS, output="whole") == 0
    with pytest.MonkeyPatch.context() as patch:
        failing_at(patch, pipeline.Segmentation, "coarse", 2, KeyboardInterrupt)
        assert predict(*footage[:3], *DRAFTS) == 130
    assert len(COCO(out / COCO_FILE).imgs) == 2
    assert predict(*footage[:3], *DRAFTS) == 0 and predict(footage[3], *DRAFTS) == 0
    assert contents(out) == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    "later",
    [DRAFTS, ("--save", "ids"), (*DRAFTS, "--colour", "road", "#123456"), "without its record"],
)
def test_overwriting_spares_corrections(predict, tmp_path, out, capsys, later):
    folder = tmp_path / "in"
    for name in "ab":
        save(folder / f"{name}.png", IMAGE)
    write_video(folder / "v.mp4", [IMAGE] * 2)
    assert predict(folder, *DRAFTS) == 0
    drafts = [out / name for name in ("labelme/a.json", "labelme/v/000001.json", COCO_FILE)]
    kept = {path: correct(path) for path in drafts}
    kept[out / "labelme/a.jpg"] = (out / "labelme/a.jpg").read_bytes()
    for name in "ab":
        save(folder / f"{name}.png", COLOURS[0 * LABELS + 2])
    if later == "without its record":
        shutil.rmtree(out / ".predict")
        later = DRAFTS
    assert predict(folder, *later, "--overwrite") == 0
    assert {path: path.read_bytes() for path in kept} == kept
    told = capsys.readouterr().err
    assert str(drafts[0]) in told and str(drafts[1]) in told and "b.json" not in told
    if "labelme" in later:
        assert [index for index, _ in shapes(out / "labelme/b.json")] == [2]
    else:
        assert not list(out.glob("labelme/b.*"))


def test_overwriting_removes_drafts_that_nobody_has_changed(predict, tmp_path, out):
    source = save(tmp_path / "a.png", IMAGE)
    assert predict(source, *DRAFTS) == 0 and predict(source, "--overwrite") == 0
    assert [name for name in contents(out) if "coco" in name or "labelme" in name] == []


def test_a_corrected_coco_file_gains_nothing_until_it_is_moved(predict, tmp_path, out, capsys):
    first, second = (save(tmp_path / f"{name}.png", IMAGE) for name in "ab")
    assert predict(first, *DRAFTS) == 0
    corrected = correct(out / COCO_FILE)
    assert predict(second, *DRAFTS) == 0 and (out / COCO_FILE).read_bytes() == corrected
    assert f"{out / COCO_FILE} holds your corrections" in capsys.readouterr().err
    (out / COCO_FILE).rename(tmp_path / "mine.json")
    assert predict(second, *DRAFTS) == 0 and len(COCO(out / COCO_FILE).imgs) == 2


def test_labels_that_were_there_before_are_kept(predict, tmp_path, out):
    own = [out / "labelme/a.json", out / COCO_FILE]
    for path in own:
        path.parent.mkdir(parents=True)
        path.write_text("{}")
    assert predict(save(tmp_path / "a.png", IMAGE), *DRAFTS, "--overwrite") == 0
    assert [path.read_text() for path in own] == ["{}", "{}"]


def test_a_damaged_part_is_named_and_can_be_made_again(predict, tmp_path, out, capsys):
    source, part = save(tmp_path / "a.png", IMAGE), out / ".predict/coco/a.json"
    assert predict(source, *DRAFTS) == 0
    whole = contents(out)
    part.write_text("[{")
    assert predict(source, *DRAFTS) != 0 and f"{part}: is damaged" in capsys.readouterr().err
    part.unlink()
    assert predict(source, *DRAFTS) == 0 and contents(out) == whole


def test_a_map_gets_a_note_in_place_of_drafts(predict, tmp_path, out, capsys):
    assert predict(write_map(tmp_path / "map.tif", IMAGE), *DRAFTS) == 0
    assert "--save polygons" in capsys.readouterr().err and (out / "ids/map.tif").exists()
    assert not (out / "labelme").exists() and not (out / "coco").exists()


def test_no_kind_of_output_is_taken_for_footage(predict, tmp_path):
    source = save(tmp_path / "in/seq1_0.png", IMAGE)
    kinds = [kind for kind in OUTPUTS if not kind.startswith("_")]
    assert predict(source, "--save", *kinds, "--objects", "tree", output="in/masks") == 0
    assert [shot.path for shot in find_footage([source.parent]).shots] == [source]
