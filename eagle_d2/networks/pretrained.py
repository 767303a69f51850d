"""Public weights: the size that they take, and one clear message where they cannot be fetched."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from eagle_d2.errors import InputError

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LONGEST_WAIT = 86_400  # seconds; a setting that means "for ever" overflows in the hub's client


@contextmanager
def fetching_weights(name: str, config_key: str = "", kind: str = "file") -> Iterator[None]:
    """`config_key` is the setting that can name a downloaded `kind`, if there is one."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    way_in = f"set {config_key} to the {kind}" if config_key else "copy Hugging Face's cache here"
    try:
        yield
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{config_key or name}: the file is damaged, or holds Python objects that could run "
            "code."
        ) from error
    except InputError:
        raise
    except Exception as error:  # each library on the way to the file has errors of its own
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"The weights of {name} could not be loaded ({cause}). Try again or, without access "
            f"to huggingface.co, download {name} from there on another machine, and {way_in}."
        ) from error


class WithoutRandomStart(TorchFunctionMode):
    """Within it, new layers are not drawn at random. Every weight must then be loaded."""

    _DRAWS = frozenset({"uniform_", "kaiming_uniform_", "erfinv_"})

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function.__name__ in (*self._DRAWS, "normal_"):
            tensor = args[0] if args else kwargs["tensor"]
            # `trunc_normal_` draws again for as long as any value is out of its bounds.
            return tensor if function.__name__ in self._DRAWS else tensor.detach().zero_()
        return function(*args, **kwargs or {})


def resized_to_fit(images: Tensor, stride: int, size: Sequence[int] | None = None) -> Tensor:
    """To `size`, or to the nearest multiple of the stride. Nothing then has to track padding."""
    size = size or [max(round(length / stride), 1) * stride for length in images.shape[-2:]]
    if tuple(size) == images.shape[-2:]:
        return images
    return F.interpolate(images, tuple(size), mode="bilinear")
