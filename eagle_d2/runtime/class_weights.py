"""Carrying each class's own weights over to a network with other classes."""

import logging
from collections.abc import Iterator, Mapping, Sequence

from torch import Tensor, nn

from eagle_d2.classes import find_name
from eagle_d2.networks import DenseCLIP, Network
from eagle_d2.networks.backbones.backbone import backbones_of

logger = logging.getLogger(__name__)

_CLASSIFIERS = ("classifier", "heads")  # what the networks call the parts that score classes


def moved_by_name(
    stored: Mapping[str, Tensor], names: Sequence[str], model: Network
) -> dict[str, Tensor]:
    """The tensors that have a part for each of `names`, rearranged for the model's classes.

    A new class keeps the model's own start.
    """
    origins = [find_name(name, names) for name in model.classes.names]
    state, moved = model.state_dict(), {}
    for key, axis, first in _class_axes(model):
        shape = list(state[key].shape)
        shape[axis] += len(names) - len(origins)
        if key not in stored or list(stored[key].shape) != shape:
            continue
        old, new = stored[key].movedim(axis, 0), state[key].clone().movedim(axis, 0)
        new[:first], new[first + len(origins) :] = old[:first], old[first + len(names) :]
        for index, origin in enumerate(origins):
            if origin is not None:
                new[first + index] = old[first + origin]
        moved[key] = new.movedim(0, axis)
    new_names = [name for name, at in zip(model.classes.names, origins, strict=True) if at is None]
    if moved and new_names:
        logger.warning("These classes start as new: %s", ", ".join(new_names))
    return moved


def _class_axes(model: Network) -> Iterator[tuple[str, int, int]]:
    """A tensor's name, the axis along which the classes lie, and the place of the first."""
    count = len(model.classes)
    parts = [part for part in model.children() if part not in backbones_of(model)]
    classifiers = [
        module[-1] if isinstance(module, nn.Sequential) else module
        for part in (model, *(module for part in parts for module in part.modules()))
        for name, module in part.named_children()
        if name in _CLASSIFIERS
    ]
    # In a user's own network, any layer outside the backbone may be the one.
    layers = {layer for part in classifiers or parts for layer in part.modules()}
    for name, layer in model.named_modules():
        if layer in layers and isinstance(layer, nn.Linear | nn.Conv2d):
            for key, parameter in layer.named_parameters(name, recurse=False):
                if len(parameter) in (count, count + 1):  # a query may also be no object
                    yield key, 0, 0
    if isinstance(model, DenseCLIP):  # its decoder reads the score map, after the image's map
        key = f"decoder.laterals.{model.scored_level}.weight"
        yield key, 1, model.get_parameter(key).shape[1] - count
