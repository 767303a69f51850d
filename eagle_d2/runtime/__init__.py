"""Prediction, with no Detectron2: source, scale, tiles, network, probabilities, steps, outputs."""

from .objects.calls import find_objects, track_objects
from .objects.found import Found, TrackedFrame
from .pipeline import Piece, Step
from .predictor import Prediction, Predictor
from .resampling import Patch
from .trust import Trust
from .weights import Weights, read_weights

__all__ = [
    "Found",
    "Patch",
    "Piece",
    "Prediction",
    "Predictor",
    "Step",
    "TrackedFrame",
    "Trust",
    "Weights",
    "find_objects",
    "read_weights",
    "track_objects",
]
