"""Steady masks for video. The network sees key frames, and motion fills in those between."""

from .frames import MaskedFrame, Watcher

__all__ = ["MaskedFrame", "Watcher"]
