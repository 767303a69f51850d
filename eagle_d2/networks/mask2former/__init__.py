"""Mask2Former's head (Cheng et al. 2022), in plain PyTorch.

Maps are channels-last, (B, H, W, channels). Q counts queries, C classes, P sample points, and L
predictions: one from the initial queries and one from each decoder layer.
"""

from .criterion import MaskCriterion
from .masks import merge_queries
from .pixel_decoder import PixelDecoder
from .query_decoder import QueryDecoder

__all__ = ["MaskCriterion", "PixelDecoder", "QueryDecoder", "merge_queries"]
