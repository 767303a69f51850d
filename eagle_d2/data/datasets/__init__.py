"""One module for each built-in data set. Importing a module registers its splits."""

from . import (
    acdc,
    bdd100k,
    c_driving,
    camvid,
    cityscapes,
    demo,
    drone_pool,
    gta5,
    kitti,
    synthia,
    uavid,
)

__all__ = [
    "acdc", "bdd100k", "c_driving", "camvid", "cityscapes", "demo", "drone_pool", "gta5", "kitti",
    "synthia", "uavid",
]  # fmt: skip
