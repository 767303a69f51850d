"""open_clip's weights, run in the ways that segmentation needs."""

from .embedder import Embedder
from .image import ImageEncoding, encode_image, patch_embeddings
from .model import LOGIT_SCALE, Clip
from .siglip import SigLIP

__all__ = [
    "LOGIT_SCALE",
    "Clip",
    "Embedder",
    "ImageEncoding",
    "SigLIP",
    "encode_image",
    "patch_embeddings",
]
