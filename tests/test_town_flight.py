"""In a flight through the demo town, cars drive and keep their numbers."""

import numpy as np

from eagle_d2.data import town
from eagle_d2.data.town.flight import _later


def test_each_car_and_person_has_a_number_and_moves_as_one():
    frame = next(town.fly(0, 1, height=90, width=160))
    is_thing = np.isin(frame.labels, [town.CATEGORIES.index(name) for name in ("car", "person")])
    assert ((frame.things > 0) == is_thing).all() and len(np.unique(frame.things)) > 5
    scene, speeds = town.Town(0), {}
    for before, after in zip(scene.solids, _later(scene, 2).solids, strict=True):
        speed = round(np.linalg.norm(after.centre - before.centre) / 2, 3)
        assert speeds.setdefault(before.thing, speed) == speed
    assert speeds[0] == 0 and set(speeds.values()) == {0, 1.4, 7, 12}
