"""Prediction, with no Detectron2: source, scale, tiles, network, probabilities, steps, outputs."""

from .pipeline import Piece, Step
from .predictor import Prediction, Predictor
from .resampling import Patch
from .trust import Trust
from .weights import Weights, read_weights

__all__ = ["Patch", "Piece", "Prediction", "Predictor", "Step", "Trust", "Weights", "read_weights"]
