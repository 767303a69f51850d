"""The paper's figures, and the test of its premise. Each function returns a Matplotlib figure."""

from .embeddings import class_features, style_codes
from .predictions import side_by_side
from .premise import premise
from .subspaces import subspaces

__all__ = ["class_features", "premise", "side_by_side", "style_codes", "subspaces"]
