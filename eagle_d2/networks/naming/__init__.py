"""The released open-vocabulary network: a trained head whose classes a text model divides."""

from .network import NamingNet

__all__ = ["NamingNet"]
