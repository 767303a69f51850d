"""Data sets, label decoding and loaders. Importing this registers the built-in data sets."""

from . import datasets
from .catalog import Selection, get_dataset, register_dataset
from .check import DatasetReport, check_dataset, require_sound
from .custom import register_custom_datasets
from .dataset import Dataset, Layout
from .frame import Frame
from .labels import LabelFormat
from .loaders import build_test_loader
from .run_classes import scored_classes, trained_classes
from .streams import Batch, CropStream

__all__ = [
    "Batch",
    "CropStream",
    "Dataset",
    "DatasetReport",
    "Frame",
    "LabelFormat",
    "Layout",
    "Selection",
    "build_test_loader",
    "check_dataset",
    "datasets",
    "get_dataset",
    "register_custom_datasets",
    "register_dataset",
    "require_sound",
    "scored_classes",
    "trained_classes",
]
