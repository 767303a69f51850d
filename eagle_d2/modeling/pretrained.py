"""One clear message for public weights that cannot be fetched."""

from collections.abc import Iterator
from contextlib import contextmanager

from eagle_d2.errors import InputError


@contextmanager
def fetching_weights(name: str, config_key: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"The weights of {name} could not be loaded: {error}\n"
            "Without access to huggingface.co, download them on another machine and set "
            f"{config_key} to the file."
        ) from error
