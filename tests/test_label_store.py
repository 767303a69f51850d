"""The classes and marks of `eagle-d2 label`, and the files that hold them."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from eagle_d2.errors import InputError, WriteError
from eagle_d2.media.footage import find_footage
from eagle_d2.media.labels import read_labels
from eagle_d2.runtime.labelling import sheets
from eagle_d2.runtime.labelling.store import Store

from .helpers import IMAGE, save, write_map
from .label_tools import shape

STROKE = np.array([(3.5, 4), (30, 20.25), (30, 4), (3.5, 30)])  # it crosses itself


def opened(output, *inputs):
    return Store(output, find_footage(inputs).shots, ["road", "other"])


def held(store):
    marks = {
        store.pictures[number].path: [
            (mark.name, shapely.get_coordinates(mark.geometry).round(2).tolist()) for mark in own
        ]
        for number in store.work.marks
        if (own := store.work.shown(number))
    }
    return list(store.work.colours.items()), marks


def as_teach_reads(store, *inputs):
    labels = read_labels(store.directory / "labels", find_footage(inputs))
    assert not labels.problems
    return {
        picture.shot.path: [
            (labels.names[mark.label], shapely.get_coordinates(mark.geometry).round(2).tolist())
            for mark in picture.marks
        ]
        for picture in labels.pictures
    }


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Namesakes, and maps with and without a place on the globe."""
    top = tmp_path_factory.mktemp("footage")
    for name in ("a/1.png", "a/1.jpg", "b/1.png", "b/deep/é =1.png"):
        save(top / name, IMAGE)
    write_map(top / "a/placed.tif", IMAGE)
    write_map(top / "b/placed.tif", IMAGE, crs=4326, origin=(8, 47), pixel=1e-6)
    write_map(top / "b/local.tif", IMAGE, crs=None)
    return top / "a", top / "b"


def test_teach_reads_each_mark_on_its_own_picture(footage, tmp_path):
    store = opened(tmp_path, *footage)
    for number in range(len(store.pictures)):
        store.draw(number, "road", np.array([(number + 0.5, 7)]))
        store.draw(number, "other", STROKE + number)
    assert len(held(store)[1]) == 7 and as_teach_reads(store, *footage) == held(store)[1]
    assert held(opened(tmp_path, *footage)) == held(store)
    placed = json.loads((tmp_path / "labels/2/placed.geojson").read_bytes())["features"][0]
    assert placed["geometry"]["coordinates"] == pytest.approx([8, 47 - 7e-6], abs=1e-5)


NAMES = st.sampled_from(["road", "other", "Road", "background", "<b>池", "1", " a  b "])
PICTURES = st.integers(0, 6)
POINTS = st.lists(st.tuples(st.integers(-9, 70), st.integers(-9, 55)), min_size=1, max_size=3).map(
    lambda points: np.array(points, float)
)
EDITS = st.one_of(
    *[st.tuples(st.just("draw"), PICTURES, st.sampled_from(["road", "other"]), POINTS)] * 3,
    st.tuples(st.just("erase"), PICTURES, POINTS, st.just(20)),
    st.tuples(st.just("add_class"), NAMES),
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.just("recolour"), NAMES, st.just("#123456")),
    st.tuples(st.just("remove_classes"), st.tuples(NAMES)),
    st.tuples(st.sampled_from(["undo", "redo"])),
)


@given(st.lists(EDITS, min_size=4, max_size=12))
def test_the_files_always_hold_the_work_and_all_can_be_undone(footage, edits):
    with tempfile.TemporaryDirectory() as folder:
        store = opened(Path(folder), *footage)
        start = held(store)
        for name, *arguments in edits:
            try:
                getattr(store, name)(*arguments)
            except InputError:
                continue
        end, count = held(store), 0
        assert held(opened(Path(folder), *footage)) == end
        while store.can_undo:
            store.undo()
            count += 1
        assert held(store) == held(opened(Path(folder), *footage)) == start
        assert not list(Path(folder).glob("labels/**/*json"))
        for _ in range(count):
            store.redo()
        assert held(store) == end


def test_a_stroke_ends_where_it_leaves_the_picture(footage, tmp_path):
    store = opened(tmp_path, *footage)
    store.draw(
        0, "road", np.array([(10, 10), (30, -10), (60, -20), (50, -10), (50, 10), (40, 20.0)])
    )
    store.draw(0, "road", np.array([(-3, 5.0)]))
    (marks,) = held(store)[1].values()
    assert [points for _, points in marks] == [[[10, 10], [20, 0]], [[50, 0], [50, 10], [40, 20]]]


def test_marks_stay_on_their_own_of_linked_namesakes_and_of_overlapping_maps(tmp_path):
    for card in ("x", "y"):
        save(tmp_path / f"{card}/100MEDIA/DJI_0001.png", IMAGE)
        write_map(tmp_path / f"{card}/100MEDIA/{card}.tif", IMAGE)
        (tmp_path / f"flight {card}").symlink_to(tmp_path / card / "100MEDIA")
    flights = sorted(tmp_path.glob("flight *"))
    store = opened(tmp_path / "out", *flights)
    for number in range(4):
        store.draw(number, "road", STROKE + number)
    assert as_teach_reads(store, *flights) == held(store)[1]
    assert held(opened(tmp_path / "out", *flights)) == held(store)


def test_the_eraser_takes_what_it_touches(footage, tmp_path):
    store = opened(tmp_path, *footage)
    for points in ([(50, 40)], [(60, 10)], STROKE):
        store.draw(0, "road", np.array(points, float))
    store.erase(0, np.array([(32.0, 12), (48, 38)]), 3)
    assert [*held(store)[1].values()] == [[("road", [[60, 10]])]]


def test_what_another_tool_added_stays(footage, tmp_path):
    opened(tmp_path, *footage).draw(0, "road", STROKE)
    (path,) = tmp_path.glob("labels/*.json")
    content = json.loads(path.read_bytes()) | {"flags": {"checked": True}}
    added = [
        shape("Pond", [[9, 9], [12, 9]], "circle") | {"group_id": 4},
        shape("ignore", [[1, 1]], "point"),
        shape("box", [[1, 1]], "cuboid"),
    ]
    path.write_text(json.dumps(content | {"shapes": content["shapes"] + added}))
    store = opened(tmp_path, *footage)
    store.rename("road", "street")
    assert list(store.work.colours) == ["street", "other", "Pond"]
    assert len(store.problems) == 1 and "cuboid" in store.problems[0]
    saved = json.loads(path.read_bytes())
    assert saved["shapes"][1:] == added and saved["flags"] == {"checked": True}

    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="Another program has changed"):
        store.draw(0, "street", STROKE)
    assert json.loads(path.read_bytes()) == content


def test_a_layer_that_a_gis_saved_in_the_maps_own_system_is_read_and_added_to(tmp_path):
    path = write_map(tmp_path / "map.tif", IMAGE)
    point = {"type": "Point", "coordinates": [500_001, 4_999_998]}
    layer = {
        "type": "FeatureCollection",
        "crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}},
        "features": [{"type": "Feature", "geometry": point, "properties": {"class": "road"}}],
    }
    (tmp_path / "out/labels").mkdir(parents=True)
    (tmp_path / "out/labels/map.geojson").write_text(json.dumps(layer))
    store = opened(tmp_path / "out", path)
    store.draw(0, "other", np.array([(5.0, 6)]))
    assert as_teach_reads(store, path) == {path: [("road", [[10, 20]]), ("other", [[5, 6]])]}


def test_a_change_that_cannot_be_written_is_not_made(footage, tmp_path, monkeypatch):
    store, write = opened(tmp_path, *footage), sheets.write_text
    for number in (0, 1):
        store.draw(number, "road", STROKE)
    before, written = held(store), []

    def fill_up(path, text):
        written.append(path)
        if len(written) == 2:
            raise WriteError(path, "No space left on device")
        write(path, text)

    monkeypatch.setattr(sheets, "write_text", fill_up)
    with pytest.raises(WriteError):
        store.rename("road", "street")
    assert held(store) == held(opened(tmp_path, *footage)) == before


def test_labels_follow_moved_footage_but_not_another_flights_namesakes(tmp_path):
    for flight in ("monday", "friday"):
        save(tmp_path / flight / "DJI_0001.png", IMAGE)
    opened(tmp_path / "out", tmp_path / "monday").draw(0, "road", STROKE)
    with pytest.raises(InputError, match=r"labels .*monday.*, and not .*friday"):
        opened(tmp_path / "out", tmp_path / "friday")
    moved = (tmp_path / "monday").rename(tmp_path / "archive")
    assert len(opened(tmp_path / "out", moved).work.shown(0)) == 1
    save(moved / "DJI_0001.png", IMAGE[:24, :32])
    with pytest.raises(InputError, match="no longer has 64x48 pixels"):
        opened(tmp_path / "out", moved)


@pytest.mark.parametrize("file", ["label_classes.json", "labels/1.json"])
@pytest.mark.parametrize("text", ["", "{", "[]", '{"format_version": 2, "imagePath": "1.jpg"}'])
def test_a_damaged_file_is_named_and_left_alone(footage, tmp_path, file, text):
    opened(tmp_path, *footage).draw(0, "road", STROKE)
    (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=Path(file).name):
        opened(tmp_path, *footage)
    assert (tmp_path / file).read_text() == text


@pytest.mark.parametrize("name", ["", " ", "ROAD", "background", "ignore", "yes", "a\0", "x" * 61])
def test_a_name_that_teach_would_read_otherwise_is_refused(footage, tmp_path, name):
    with pytest.raises(InputError, match="class"):
        opened(tmp_path, *footage).add_class(name)
