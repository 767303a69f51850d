"""Unlabelled drone frames of many sites, one folder for each."""

from ..catalog import register_dataset
from ..dataset import DRONE_VIEW, Dataset, Layout

# Their frames overlap and show much the same, so a run may want to draw them less often.
_FLIGHTS = (
    "auair_aarhus/", "odm_caliterra/", "odm_copr/", "odm_garfield/", "odm_lewis/",
    "odm_sheffield_cross/",
)  # fmt: skip

for name, layout in {
    "drone_pool_flights": Layout("*", in_split=lambda key: key.startswith(_FLIGHTS)),
    "drone_pool_varied": Layout("*", in_split=lambda key: not key.startswith(_FLIGHTS)),
}.items():
    register_dataset(Dataset(name, "drone_pool", [layout], DRONE_VIEW))
