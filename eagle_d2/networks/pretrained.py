"""Public weights: the size that they take, and one clear message where they cannot be fetched."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor
from torch.nn import functional as F

from eagle_d2.errors import InputError


@contextmanager
def fetching_weights(name: str, config_key: str, kind: str = "file") -> Iterator[None]:
    try:
        yield
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{config_key}: the file is damaged, or holds Python objects that could run code."
        ) from error
    except InputError:
        raise
    except Exception as error:  # each library on the way to the file has errors of its own
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"The weights of {name} could not be loaded ({cause}). Try again or, without access "
            f"to huggingface.co, download {name} from there on another machine, and set "
            f"{config_key} to the {kind}."
        ) from error


def resized_to_fit(images: Tensor, stride: int, size: Sequence[int] | None = None) -> Tensor:
    """To `size`, or to the nearest multiple of the stride. Nothing then has to track padding."""
    size = size or [max(round(length / stride), 1) * stride for length in images.shape[-2:]]
    if tuple(size) == images.shape[-2:]:
        return images
    return F.interpolate(images, tuple(size), mode="bilinear")
