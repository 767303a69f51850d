"""A slow network for labelling frames, which public models advise."""

from .network import AdvisedNet

__all__ = ["AdvisedNet"]
