"""Data sets, label decoding and loaders. Importing this registers the built-in data sets."""

from . import datasets
from .catalog import Dataset, Frame, Layout, Selection, get_dataset, register_dataset
from .check import DatasetReport, check_dataset, require_sound
from .classes import IGNORE, OTHER, ClassSet
from .custom import register_custom_datasets
from .images import read_image
from .labels import LabelFormat
from .loaders import build_test_loader
from .palette import class_palette
from .scaling import WorkingScale
from .streams import Batch, CropStream
from .vocabulary import Vocabulary

__all__ = [
    "IGNORE",
    "OTHER",
    "Batch",
    "ClassSet",
    "CropStream",
    "Dataset",
    "DatasetReport",
    "Frame",
    "LabelFormat",
    "Layout",
    "Selection",
    "Vocabulary",
    "WorkingScale",
    "build_test_loader",
    "check_dataset",
    "class_palette",
    "datasets",
    "get_dataset",
    "read_image",
    "register_custom_datasets",
    "register_dataset",
    "require_sound",
]
