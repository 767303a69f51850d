"""`DATASETS.CUSTOM` with labels as the tools save them."""

import json

import numpy as np
import pytest
import yaml
from detectron2.data import DatasetCatalog
from detectron2.utils.file_io import PathManager
from PIL import Image

from eagle_d2.classes import ClassSet
from eagle_d2.data import get_dataset
from eagle_d2.data.check import content_digest, frames_key

from . import label_tools as tools
from .helpers import DETAIL_NET, IMAGE, configure, save, scores, train, write_map

CLASSES = ClassSet(("tree", "road"))


@pytest.fixture
def register(config_file, root):
    def call(**entry):
        config = yaml.safe_load(config_file.read_text())
        entry = {"NAME": "mine", "IMAGES": "site", "LABELS": "site"} | entry
        config["DATASETS"] |= {"CUSTOM": [entry], "CLASSES": [*CLASSES.scored]}
        config["DATASETS"] |= {key: ["mine"] for key in ("TRAIN", "TARGET", "TEST")}
        config_file.write_text(yaml.safe_dump(config))
        configure(config_file)
        return get_dataset("mine")

    write_map(root / "site/a.tif", IMAGE)
    save(root / "site/b.png", IMAGE)
    return call


def indices(objects, rest):
    table = {"tree": 0, "road": 1, "car": 2, "": rest}
    return np.vectorize(table.get)(tools.scene(objects))


@pytest.mark.parametrize(
    ("tool", "entry", "rest"),
    [
        (tools.labelme, {}, 255),
        (tools.labelme, {"UNLABELLED": "background"}, 2),
        (tools.coco_packed, {}, 2),
        (tools.yolo, {"UNLABELLED": "unknown"}, 255),
        (tools.cvat, {}, 2),
        (lambda folder: tools.layer(folder / "x.gpkg"), {"CLASS_FIELD": "class"}, 255),
    ],
)
def test_labels_need_no_table(tool, entry, rest, register, root):
    tool(root / "site")
    dataset = register(**entry)
    (frame,) = dataset.frames(labelled=True)
    assert (frame.read(CLASSES)[1] == indices(tools.OBJECTS, rest)).all()
    assert [frame.image[-5:] for frame in dataset.frames(labelled=False)] == ["a.tif", "b.png"]


def test_detectron2_gets_each_images_own_labels_from_one_file(register, root):
    content = json.loads((path := tools.coco(root / "site")).read_text())
    content["images"].append({"id": 8, "file_name": "b.png"})
    content["annotations"][2]["image_id"] = 8  # the road
    content["annotations"].append(content["annotations"][2] | {"image_id": 7})
    tools.write(path, content)
    register()
    for record, count in zip(DatasetCatalog.get("mine"), (3, 1), strict=True):
        with PathManager.open(record["sem_seg_file_name"], "rb") as file:
            assert (np.array(Image.open(file)) == indices(tools.OBJECTS[:count], 2)).all()


def test_a_run_trains_on_them_and_notices_a_change(register, config_file, root, tmp_path, capsys):
    for stem in "ab":
        tools.labelme(root / "site", stem=stem)
    before = register().frames(labelled=True)
    keys = frames_key(before), content_digest(before)
    assert train(config_file, DETAIL_NET) == 0
    assert scores(tmp_path / "run")["per_class"]["tree"]["labelled_pixels"] == 2 * 192
    tools.labelme(root / "site", tools.OBJECTS[::2], "b")
    after = register().frames(labelled=True)
    assert frames_key(after) != keys[0] and content_digest(after) != keys[1]
    assert train(config_file, DETAIL_NET, "--resume") == 1
    assert "changed" in capsys.readouterr().err
