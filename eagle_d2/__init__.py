"""Cross-view semantic segmentation on Detectron2: street labels in, drone masks out."""

import importlib
from typing import Any

from .errors import NEEDS_DETECTRON2

__version__ = "0.1.0"

DEFAULT_MODEL = "street_to_uavid/best"
DEFAULT_OPEN_MODEL = "street_to_uavid/open_vocab"

# Imported on first use, so that `--help` and `eagle_d2.geodesic` do not load Detectron2.
_PUBLIC_MODULES = {
    "add_eagle_config": "config",
    "load_config": "config",
    "Predictor": "runtime",
    "CarViewMapper": "data",
    "DroneViewMapper": "data",
    "EAGLE": "modeling",
    "CrossViewAdaptationHook": "engine",
    "Trainer": "engine",
    "SegmentationEvaluator": "evaluation",
}
__all__ = list(_PUBLIC_MODULES)


def __getattr__(name: str) -> Any:
    if name not in (*_PUBLIC_MODULES, "model_zoo"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        module = importlib.import_module(f"{__name__}.{_PUBLIC_MODULES.get(name, name)}")
    except ModuleNotFoundError as error:
        if error.name == "detectron2":
            error.msg = NEEDS_DETECTRON2
        raise
    return module if name == "model_zoo" else getattr(module, name)
