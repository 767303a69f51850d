"""Config keys, and the loading and checking of config files."""

from .defaults import add_eagle_config
from .loading import load_config, read_yaml, restore_config

__all__ = ["add_eagle_config", "load_config", "read_yaml", "restore_config"]
