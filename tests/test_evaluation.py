import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as run_length

from eagle_d2.classes import ClassSet
from eagle_d2.classes.scores import count_confusion
from eagle_d2.data import get_dataset
from eagle_d2.errors import InputError
from eagle_d2.evaluation import Scores, SegmentationEvaluator

from .helpers import blocks, configure

CLASSES = ClassSet(("road", "tree"))


def score(labels, predictions, classes=CLASSES):
    return Scores(classes, count_confusion(np.uint8(labels), np.uint8(predictions), len(classes)))


def test_strict_counts_a_class_on_other_pixels_and_lenient_does_not():
    scores = score([0, 0, 1, 1, 2, 2, 255], [0, 0, 1, 2, 0, 0, 1])
    assert scores.scalars() == {
        "mIoU": 50,
        "mIoU_lenient": 75,
        "IoU-road": 50,
        "IoU-tree": 50,
        "IoU-other": 0,
    }


def test_a_class_without_labels_counts_only_if_predicted():
    assert score([0, 0, 0, 0], [0, 0, 0, 1]).mean_iou() == 37.5
    absent = score([0, 0], [0, 0])
    assert (absent.mean_iou(), absent.to_json()["averaged_classes"]) == (100, ["road"])


@given(
    pixels=st.lists(
        st.tuples(st.sampled_from([0, 1, 252, 253, 255]), st.sampled_from([0, 1, 252, 253]))
    ),
    lenient=st.booleans(),
)
def test_iou_is_that_of_pixel_sets(pixels, lenient):
    classes = ClassSet(tuple(map(str, range(253))))
    iou = score([p[0] for p in pixels], [p[1] for p in pixels], classes).iou(lenient)
    counted = [pixel for pixel in pixels if pixel[0] not in ((253, 255) if lenient else (255,))]
    for index in (0, 1, 252):
        union = sum(index in pixel for pixel in counted)
        expected = 100 * counted.count((index, index)) / union if union else math.nan
        assert iou[str(index)] == pytest.approx(expected, nan_ok=True)


def test_evaluator_scores_saves_and_resets(config_file, tmp_path):
    configure(config_file)
    evaluator = SegmentationEvaluator("scored", CLASSES, tmp_path, save_predictions=True)
    frames = get_dataset("scored").frames(labelled=True)
    predictions = {frame.image: blocks(seed, 3) for seed, frame in enumerate(frames)}
    for _ in range(2):
        evaluator.reset()
        for name, mask in predictions.items():
            evaluator.process(
                [{"file_name": name}], [{"sem_seg": torch.eye(3)[mask].permute(2, 0, 1)}]
            )
        results = evaluator.evaluate()

    labels = np.stack([frame.read_labels(CLASSES) for frame in frames]) == 1
    predicted = np.stack(list(predictions.values())) == 1
    assert results["sem_seg"]["IoU-tree"] == pytest.approx(
        100 * (labels & predicted).sum() / (labels | predicted).sum()
    )
    details = evaluator.details()
    assert np.sum(details["confusion_matrix"]) == labels.size
    assert details["categories"] == {
        "road": ["road"],
        "tree": ["tree"],
        "other": ["sky"],
        "ignore": [],
    }
    decoded = dict.fromkeys(predictions, 0)
    for entry in json.loads((tmp_path / "sem_seg_predictions.json").read_text()):
        decoded[entry["file_name"]] += (entry["category_id"] + 1) * run_length.decode(
            entry["segmentation"]
        )
    assert all((decoded[name] - 1 == mask).all() for name, mask in predictions.items())


@pytest.mark.parametrize("shape", [(3, 64, 48), (4, 48, 64)])
def test_scores_of_the_wrong_shape_are_refused(config_file, root, shape):
    configure(config_file)
    record = {"file_name": str(root / "scored/images/0.png")}
    with pytest.raises(InputError, match=r"0\.png: needs scores of shape \(3, 48, 64\)"):
        SegmentationEvaluator("scored", CLASSES).process(
            [record], [{"sem_seg": torch.zeros(shape)}]
        )
