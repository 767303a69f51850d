"""open_clip's weights, run in the ways that segmentation needs."""

from .image import ImageEncoding, encode_image, patch_embeddings
from .model import LOGIT_SCALE, Clip

__all__ = ["LOGIT_SCALE", "Clip", "ImageEncoding", "encode_image", "patch_embeddings"]
