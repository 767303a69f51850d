"""Prediction, with no Detectron2: source, scale, tiles, network, probabilities, steps, outputs."""

from .pipeline import Piece, Step
from .predictor import Predictor
from .resampling import Patch
from .weights import Weights, read_weights

__all__ = ["Patch", "Piece", "Predictor", "Step", "Weights", "read_weights"]
