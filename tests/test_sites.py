"""The scores of `benchmarks.sites`."""

import itertools
import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import sites
from eagle_d2 import Predictor

from .helpers import COLOURS, save, write_map

BOXES = st.lists(st.tuples(*[st.integers(0, 6)] * 2, *[st.integers(2, 8)] * 2), max_size=4)


@given(BOXES, BOXES)
def test_matches_are_the_most_that_any_pairing_gives(found, truth):
    def fits(*pair):
        first, second = (shapely.box(x, y, x + width, y + height) for x, y, width, height in pair)
        return (first & second).area >= 0.3 * (first | second).area

    few, many = sorted((found, truth), key=len)
    most = max(sum(map(fits, few, order)) for order in itertools.permutations(many))
    assert sites.count_matches(np.reshape(found, (-1, 4)), np.reshape(truth, (-1, 4))) == most


@pytest.fixture
def predictor(colour_model):
    predictor = Predictor(colour_model, scale=1)
    predictor.classes = ("road", "building", "car")
    return predictor


def test_f1_counts_false_and_missed_objects_but_no_specks(root, predictor):
    ids = np.zeros((64, 96), int)
    ids[4:20, 4:20] = ids[40:56, 60:80] = ids[30:34, 30:34] = 2
    ids[4:20, 40:56] = ids[11:13, 20:40] = 2  # it touches the first
    save(root / "sites/cars/images/a.png", COLOURS[ids])
    boxes = [{"image_id": 7, "bbox": [x, 5, 15, 15]} for x in (5, 40, 70)]
    boxes.append({"image_id": 7, "bbox": [60, 40, 20, 16]})
    coco = {"images": [{"id": 7, "file_name": "a.png"}], "annotations": boxes}
    (root / "sites/cars/boxes.json").write_text(json.dumps(coco))
    assert sites.MEASURES["cars"](predictor) == pytest.approx(
        {"cars F1": 200 / 6, "cars list F1": 600 / 7}
    )


def test_buildings_are_scored_against_their_outlines(root, predictor):
    ids = np.zeros((64, 96), int)
    ids[16:48, 16:48] = 1
    path = root / "sites/maps/a.tif"
    write_map(path, COLOURS[ids].astype(np.uint8), pixel=0.5)
    with sites.open_source(path) as source:
        corners = [source.place.transform @ at for at in ((32, 16), (64, 48))]
        system = {"type": "name", "properties": {"name": source.place.crs.to_string()}}
    shape = shapely.geometry.mapping(shapely.box(*corners[0], *corners[1]))
    features = [{"type": "Feature", "properties": {}, "geometry": shape}]
    collection = {"type": "FeatureCollection", "crs": system, "features": features}
    path.with_suffix(".geojson").write_text(json.dumps(collection))
    assert sites.maps(predictor) == {"maps IoU": pytest.approx(100 / 3, abs=1)}


def test_trust_is_ranked_over_all_sets_in_the_pass_that_scores_them(
    root, predictor, network_passes, monkeypatch
):
    """Every frame is taken for road. The redder it is, the surer the model."""
    road, building = (135, 135, 135), (181, 0, 0)
    frames = [("uavid", 1, 2), ("uavid", 2, 1), ("stanford", 3, 3), ("swiss", 4, 4)]
    for index, (site, redness, right) in enumerate(frames):
        is_road = np.tile(np.arange(64) < 10 * right, (48, 1))
        labels = np.where(is_road[..., None], road, building) if site == "swiss" else 3 - is_road
        save(root / f"sites/{site}/images/{index}.png", np.full((48, 64, 3), (20 * redness, 0, 0)))
        save(root / f"sites/{site}/labels/{index}.png", labels)
    monkeypatch.setattr(sites, "get_dataset", lambda _: sites.site_set("uavid", sites.STANFORD))
    assert sites.MEASURES["stanford"](predictor)["Stanford mIoU"] == pytest.approx(50 * 30 / 64)
    assert sites.MEASURES["trust"](predictor) == {"trust correlation": pytest.approx(0.8)}
    assert sites.MEASURES["swiss"](predictor)["Swiss mIoU"] == pytest.approx(50 * 40 / 64)
    assert len(network_passes) == len(frames)
