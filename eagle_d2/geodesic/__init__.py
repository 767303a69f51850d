"""Subspaces and the geodesic flow metric. Depends on torch alone."""

from .metrics import Cosine, Euclidean, GeodesicFlow, Metric
from .subspace import StreamingPCA, principal_basis

__all__ = ["Cosine", "Euclidean", "GeodesicFlow", "Metric", "StreamingPCA", "principal_basis"]
