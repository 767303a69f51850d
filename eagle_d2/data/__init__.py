"""Data sets, label decoding and loaders. Importing this registers the built-in data sets."""

import eagle_d2.mends  # noqa: F401

from . import datasets
from .catalog import Selection, get_dataset, register_dataset
from .check import DatasetReport, check_dataset, require_sound
from .custom import register_custom_datasets
from .dataset import Dataset, Layout
from .frame import Frame
from .labels import LabelFormat
from .loaders import build_test_loader
from .mappers import CarViewMapper, DroneViewMapper
from .run_classes import scored_classes, trained_classes
from .stock_catalog import register_config
from .streams import Batch, CropStream

__all__ = [
    "Batch",
    "CarViewMapper",
    "CropStream",
    "Dataset",
    "DatasetReport",
    "DroneViewMapper",
    "Frame",
    "LabelFormat",
    "Layout",
    "Selection",
    "build_test_loader",
    "check_dataset",
    "datasets",
    "get_dataset",
    "register_config",
    "register_custom_datasets",
    "register_dataset",
    "require_sound",
    "scored_classes",
    "trained_classes",
]
