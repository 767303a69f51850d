"""Config keys, and the loading and checking of config files."""

from .defaults import add_eagle_config
from .loading import find_config, load_config, portable_settings, read_yaml, restore_config
from .validation import flatten

__all__ = [
    "add_eagle_config",
    "find_config",
    "flatten",
    "load_config",
    "portable_settings",
    "read_yaml",
    "restore_config",
]
