"""Each data set's layout and encoding. The expected classes come from its published id table."""

import importlib.util
import json
import shutil

import numpy as np
import pytest
from detectron2.data import DatasetCatalog
from PIL import Image

from eagle_d2.classes import ClassSet
from eagle_d2.cli import main
from eagle_d2.data import check_dataset, get_dataset, require_sound, scored_classes
from eagle_d2.errors import InputError

from .helpers import REPOSITORY, configure, noise, save

ROAD, BUILDING, CAR, TREE, TERRAIN, PERSON, OTHER, IGNORE = *range(7), 255
IDS = {7: ROAD, 11: BUILDING, 26: CAR, 27: CAR, 28: CAR, 21: TREE, 22: TERRAIN, 24: PERSON}
IDS |= {25: PERSON} | dict.fromkeys([8, 12, 13, 17, 19, 20, 23, 31, 32, 33], OTHER)
IDS |= dict.fromkeys([*range(7), 9, 10, 14, 15, 16, 18, 29, 30, 34], IGNORE)
TRAIN_IDS = {0: ROAD, 2: BUILDING, 13: CAR, 14: CAR, 15: CAR, 8: TREE, 9: TERRAIN, 11: PERSON}
TRAIN_IDS |= {12: PERSON, 255: IGNORE} | dict.fromkeys([1, 3, 4, 5, 6, 7, 10, 16, 17, 18], OTHER)
SYNTHIA = {3: ROAD, 22: ROAD, 2: BUILDING, 8: CAR, 18: CAR, 19: CAR, 6: TREE, 16: TERRAIN}
SYNTHIA |= {10: PERSON, 17: PERSON, 0: IGNORE, 13: IGNORE, 14: IGNORE}
SYNTHIA |= dict.fromkeys([1, 4, 5, 7, 9, 11, 12, 15, 20, 21], OTHER)
CAMVID = {3: ROAD, 1: BUILDING, 8: CAR, 5: TREE, 9: PERSON, 10: PERSON, 11: IGNORE}
CAMVID |= dict.fromkeys([0, 2, 4, 6, 7], OTHER)
CAMVID_COLOURS = {
    (128, 0, 192): ROAD, (128, 0, 0): BUILDING, (192, 128, 192): CAR, (128, 128, 0): TREE,
    (192, 192, 0): TERRAIN, (192, 128, 64): PERSON, (64, 192, 0): OTHER, (0, 128, 64): IGNORE,
    (1, 2, 3): IGNORE,
}  # fmt: skip
UAVID = {
    (0, 0, 0): OTHER, (128, 0, 0): BUILDING, (128, 64, 128): ROAD, (0, 128, 0): TREE,
    (128, 128, 0): TERRAIN, (64, 0, 128): CAR, (192, 0, 192): CAR, (64, 64, 0): PERSON,
}  # fmt: skip
UAVID_RESIZED = UAVID | {(0, 136, 0): TREE, (191, 0, 191): CAR, (128, 32, 64): IGNORE}
UAVID_SMALL = dict(enumerate(UAVID.values())) | {255: IGNORE}

FORMATS = [
    ("cityscapes_val", "cityscapes/leftImg8bit/val/ulm/ulm_000001_000019_leftImg8bit.png",
     "cityscapes/gtFine/val/ulm/ulm_000001_000019_gtFine_labelIds.png", IDS),
    ("gta5_train", "gta5/images/00001.png", "gta5/labels/00001.png", IDS),
    ("kitti_semantics_train", "kitti_semantics/training/image_2/000000_10.png",
     "kitti_semantics/training/semantic/000000_10.png", IDS),
    ("synthia_train", "synthia/RAND_CITYSCAPES/RGB/0000000.png",
     "synthia/RAND_CITYSCAPES/GT/LABELS/0000000.png", SYNTHIA),
    ("bdd100k_train", "bdd100k/images/10k/train/a-b.jpg",
     "bdd100k/labels/sem_seg/masks/train/a-b.png", TRAIN_IDS),
    ("bdd100k_val", "bdd100k/images/10k/val/a-b.jpg",
     "bdd100k/labels/sem_seg/colormaps/val/a-b.png", TRAIN_IDS),
    ("bdd100k_train", "bdd100k/seg/images/train/a-b.jpg",
     "bdd100k/seg/labels/train/a-b_train_id.png", TRAIN_IDS),
    ("camvid_train", "camvid/CamVid/train/0006R0_f00930.png",
     "camvid/CamVid/trainannot/0006R0_f00930.png", CAMVID),
    ("camvid_test", "camvid/701_StillsRaw_full/Seq05VD_f00030.png",
     "camvid/LabeledApproved_full/Seq05VD_f00030_L.png", CAMVID_COLOURS),
    ("camvid_val", "camvid/0016E5_07961.png", "camvid/0016E5_07961_L.png", CAMVID_COLOURS),
    ("uavid_val", "uavid/uavid_val/seq16/Images/000100.png",
     "uavid/uavid_val/seq16/Labels/000100.png", UAVID),
    ("uavid_val", "uavid/valid/seq16/Images/000100.png",
     "uavid/valid/seq16/Labels/000100.png", UAVID),
    ("uavid_train", "uavid/train_data/Images/seq1_000100.png",
     "uavid/train_data/Labels/seq1_000100.png", UAVID_RESIZED),
    ("uavid_small_dev", "uavid_small/dev/images/seq3_000100.jpg",
     "uavid_small/dev/labels/seq3_000100.png", UAVID_SMALL),
]  # fmt: skip


def stripes(values):
    return np.array([list(values)]).repeat(4, 0).repeat(4, 1)


def write_pair(root, image, label, values):
    pixels = stripes(values)
    save(root / image, noise(0, *pixels.shape[:2]))
    if "synthia" in label:
        pixels = np.stack([pixels, pixels + 300, 0 * pixels], -1).astype(np.uint16)
    save(root / label, pixels, any(word in label for word in ("gta5", "colormaps", "uavid_small")))


@pytest.mark.parametrize(("name", "image", "label", "table"), FORMATS, ids=[f[2] for f in FORMATS])
def test_reads_as_downloaded(root, name, image, label, table):
    write_pair(root, image, label, table)
    (frame,) = get_dataset(name).frames(labelled=True)
    np.testing.assert_array_equal(frame.read(ClassSet())[1], stripes(table.values()))
    (record,) = DatasetCatalog.get(name)
    assert record["file_name"] == str(root / image)
    assert record["sem_seg_file_name"].endswith(str(root / label))


def test_five_and_eight_classes(root):
    write_pair(
        root, "uavid/uavid_val/seq1/Images/0.png", "uavid/uavid_val/seq1/Labels/0.png", UAVID
    )
    (frame,) = get_dataset("uavid_val").frames(labelled=True)
    five = ClassSet(("road", "building", "car", "tree", "person"))
    assert frame.read_labels(five)[0, ::4].tolist() == [5, 1, 0, 3, 5, 2, 2, 4]
    cfg = configure(REPOSITORY / "configs/street_to_uavid/supervised_eight_classes.yaml")
    assert frame.read_labels(scored_classes(cfg))[0, ::4].tolist() == list(range(8))


def test_a_blend_of_building_and_tree_is_not_a_person(root):
    labels = np.zeros((8, 9, 3), int)
    labels[:, :4], labels[:, 4], labels[:, 5:] = (128, 0, 0), (64, 64, 0), (0, 128, 0)
    save(root / "uavid/val_data/Images/seq1_0.png", labels)
    save(root / "uavid/val_data/Labels/seq1_0.png", labels)
    pixels = check_dataset("uavid_val", ClassSet(), labelled=True).pixels
    assert (pixels["person"], pixels["ignore"]) == (0, 8)


def test_uavid_sequences_keep_their_own_labels(root):
    for sequence, colour in (("seq1", (128, 0, 0)), ("seq10", (0, 128, 0))):
        folder = f"uavid/uavid_train/{sequence}"
        write_pair(root, f"{folder}/Images/000000.png", f"{folder}/Labels/000000.png", [colour])
    frames = get_dataset("uavid_train").frames(labelled=True)
    assert {("seq10" in f.image, f.read_labels(ClassSet())[0, 0]) for f in frames} == {
        (False, BUILDING),
        (True, TREE),
    }


def test_known_bad_frames_are_skipped_and_counted(root):
    write_pair(root, "gta5/images/00001.png", "gta5/labels/00001.png", [7])
    save(root / "gta5/images/20801.png", noise(0))
    save(root / "gta5/labels/20801.png", stripes([7]))
    report = check_dataset("gta5_train", ClassSet(), labelled=True)
    assert (report.images, len(report.skipped), report.problems) == (1, 1, [])

    masks = "bdd100k/labels/sem_seg/masks/val"
    write_pair(root, "bdd100k/images/10k/val/good.jpg", f"{masks}/good.png", [0])
    write_pair(root, "bdd100k/images/10k/val/80a9e37d-e4548ac1.jpg", f"{masks}/stray.png", [0])
    report = check_dataset("bdd100k_val", ClassSet(), labelled=True)
    assert (report.images, len(report.skipped), report.problems) == (1, 2, [])


def test_check_data_counts_pixels_and_names_every_bad_file(root, capsys):
    for name, values in {"good": [7, 7, 26, 0], "value": [7, 99], "size": [7], "cut": [7]}.items():
        write_pair(root, f"gta5/images/{name}.png", f"gta5/labels/{name}.png", values)
    images = root / "gta5/images"
    save(images / "size.png", noise(0))
    (images / "cut.png").write_bytes((images / "size.png").read_bytes()[:500])
    save(images / "lonely.png", noise(0))
    save(root / "gta5/labels/orphan.png", stripes([7]))
    (images / "._good.png").write_bytes(b"resource fork")
    (images / "notes.txt").write_text("")

    assert main(["check-data", "--dataset", "gta5_train", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    absent = dict.fromkeys(["building", "tree", "terrain", "person", "other"], 0)
    assert report["pixels"] == {"road": 32, "car": 16, "ignore": 16} | absent
    causes = ["lonely.png: no label", "orphan.png: no image", "cut.png: cannot be read"]
    causes += ["size.png: the label is 4x4", "value.png: unknown label value 99"]
    assert len(report["problems"]) == len(causes)
    assert all(cause in line for cause, line in zip(causes, report["problems"], strict=True))


def test_check_data_takes_a_config(config_file, capsys):
    assert main(["check-data", "--config-file", str(config_file)]) == 0
    printed = capsys.readouterr().out
    assert all(f"{name}: 5 images" in printed for name in ("street", "air", "scored"))


def test_a_passed_check_does_not_outlive_a_change(root):
    write_pair(root, "gta5/images/1.png", "gta5/labels/1.png", [7])
    listing = get_dataset("gta5_train").list_files(labelled=True)
    assert require_sound("gta5_train", listing, ClassSet())["road"] == 16
    save(root / "gta5/labels/1.png", stripes([77]), palette=True)
    with pytest.raises(InputError, match="unknown label value 77"):
        require_sound("gta5_train", listing, ClassSet())


def prepare_uavid_small():
    script = REPOSITORY / "datasets/prepare_uavid_small.py"
    spec = importlib.util.spec_from_file_location("prepare", script)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.prepare()


def test_prepare_uavid_small(root):
    for folder in ("uavid_train/seq1", "uavid_train/seq3", "uavid_test/seq21"):
        write_pair(
            root, f"uavid/{folder}/Images/000100.png", f"uavid/{folder}/Labels/000100.png", UAVID
        )
    small = prepare_uavid_small()
    assert sorted(str(path.relative_to(small)) for path in small.rglob("*.jpg")) == [
        "dev/images/seq3_000100.jpg",
        "train/images/seq1_000100.jpg",
        "unlabelled/images/seq21_000100.jpg",
    ]
    (frame,) = get_dataset("uavid_small_dev").frames(labelled=True)
    assert frame.read(ClassSet())[1][0, 60::120].tolist() == list(UAVID.values())
    with pytest.raises(InputError, match="already exists"):
        prepare_uavid_small()


@pytest.mark.parametrize(
    ("folder", "name", "count"),
    [
        ("kitti_semantics", "kitti_semantics_train", 200),
        ("camvid", "camvid_val", 101),
        ("uavid_small", "uavid_small_dev", 60),
    ],
)
def test_real_data_is_sound(real_data, folder, name, count):
    real_data(folder)
    report = check_dataset(name, ClassSet(), labelled=True)
    assert (report.images, report.problems) == (count, [])
    assert min(report.pixels[name] for name in ("road", "building", "car", "tree", "person")) > 0


@pytest.mark.parametrize(
    ("sample", "folder", "name"),
    [
        ("uavid_4k", "uavid", "uavid_val"),
        ("uavid_resized", "uavid", "uavid_train"),
        ("bdd100k_2018", "bdd100k", "bdd100k_train"),
        ("camvid_colour", "camvid", "camvid_val"),
    ],
)
def test_real_samples_of_other_releases(real_data, root, sample, folder, name):
    (root / folder).symlink_to(real_data(f"samples/{sample}"))
    report = check_dataset(name, ClassSet(), labelled=True)
    assert report.problems == []
    assert min(report.pixels[name] for name in ("road", "car")) > 1000


def test_prepared_labels_agree_with_the_benchmark(real_data, root):
    for split in ("train_data", "test_data"):
        shutil.copytree(real_data("samples/uavid_resized/train_data"), root / "uavid" / split)
    prepared = sorted((prepare_uavid_small() / "train/labels").iterdir())
    assert len(prepared) == 2
    for path in prepared:
        published = Image.open(real_data("uavid_small/train/labels") / path.name)
        assert (np.asarray(Image.open(path)) != np.asarray(published)).mean() < 1e-3
