"""What comes with the package: released models, configs and sweeps."""

import json
from pathlib import Path
from typing import Any

from eagle_d2.errors import InputError

_PACKAGE = Path(__file__).parent.parent
INDEX_FILE = _PACKAGE / "model_zoo/index.json"
SCHEME = "eagle-d2://"  # before a zoo name or a file, for Detectron2's tools


def find_config(name: str | Path, folder: str = "configs") -> Path:
    """A file, or else a config of the package, such as `demo/eagle` or `demo/eagle.yaml`."""
    for path in (Path(name), packaged_config(name, folder)):
        if path.is_file():
            return path
    raise InputError(f"The config file {name} does not exist.")


def packaged_config(name: str | Path, folder: str = "configs") -> Path:
    """Where the package would have it."""
    # The folder lies within an installed package, and beside that of a checkout.
    top = _PACKAGE if (_PACKAGE / folder).is_dir() else _PACKAGE.parent
    return top / folder / f"{str(name).removeprefix(f'{folder}/').removesuffix('.yaml')}.yaml"


def read_index() -> dict[str, dict[str, Any]]:
    return json.loads(INDEX_FILE.read_bytes())


def released_file(name: str) -> Path:
    return INDEX_FILE.parent / f"{name}.safetensors"


def get_checkpoint_url(name: str) -> str:
    """The path of a released model's file. It is part of the package, so nothing is fetched."""
    if name.startswith(SCHEME) and Path(name := name.removeprefix(SCHEME)).is_file():
        return name
    index, short_name = read_index(), name.removeprefix("configs/").removesuffix(".yaml")
    if short_name in index:
        return str(released_file(short_name))
    released = f"The released models are: {', '.join(index)}."
    try:
        find_config(name)
    except InputError:
        raise InputError(f"The weights file {name} does not exist. {released}") from None
    raise InputError(f"The config {name} has no released weights; train it first. {released}")
