"""Which models are released, and where their files lie in the package."""

import json
from pathlib import Path
from typing import Any

from eagle_d2.config import find_config
from eagle_d2.errors import InputError

INDEX_FILE = Path(__file__).with_name("index.json")


def read_index() -> dict[str, dict[str, Any]]:
    return json.loads(INDEX_FILE.read_bytes())


def released_file(name: str) -> Path:
    return INDEX_FILE.parent / f"{name}.safetensors"


def get_checkpoint_url(name: str) -> str:
    """The path of a released model's file. It is part of the package, so nothing is fetched."""
    index, short_name = read_index(), name.removeprefix("configs/").removesuffix(".yaml")
    if short_name in index:
        return str(released_file(short_name))
    released = f"The released models are: {', '.join(index)}."
    try:
        find_config(name)
    except InputError:
        raise InputError(f"The weights file {name} does not exist. {released}") from None
    raise InputError(f"The config {name} has no released weights; train it first. {released}")
