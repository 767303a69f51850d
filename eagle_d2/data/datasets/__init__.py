"""One module for each built-in data set. Importing a module registers its splits."""

from . import bdd100k, camvid, cityscapes, demo, gta5, kitti, synthia, uavid

__all__ = ["bdd100k", "camvid", "cityscapes", "demo", "gta5", "kitti", "synthia", "uavid"]
