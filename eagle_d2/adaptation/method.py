"""The interface between the trainer and an adaptation method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from detectron2.config import CfgNode
from detectron2.utils.registry import Registry
from torch import Tensor, nn

from eagle_d2.data import Batch, CropStream
from eagle_d2.errors import InputError
from eagle_d2.modeling import Segmenter
from eagle_d2.networks import Outputs

ADAPTATION_REGISTRY = Registry("ADAPTATION")


@dataclass
class Step:
    """One training step's data. A forward pass runs when first asked for, and is then shared."""

    model: Segmenter
    labelled: Batch | None  # None only in a run whose methods all do without `source`
    unlabelled: Batch | None  # None only while no method reads `target`
    progress: float  # the share of the steps that is done after this one
    swap_view: bool = False  # the source batch takes the target view's prompts
    source_recurs: bool = False  # so that a frozen backbone's maps of it are worth caching
    target_recurs: bool = False
    supervised: bool = True  # whether the network's own losses on the source count

    @property
    def source(self) -> Batch:
        assert self.labelled is not None
        return self.labelled

    @property
    def target(self) -> Batch:
        assert self.unlabelled is not None
        return self.unlabelled

    @property
    def source_view(self) -> Sequence[str]:
        """Of each image."""
        count = len(self.source.images)
        if self.swap_view:
            return [self.model.target_view] * count
        return self.source.views or [self.model.source_view] * count

    @property
    def target_view(self) -> Sequence[str]:
        """Of each image."""
        return self.target.views or [self.model.target_view] * len(self.target.images)

    @cached_property
    def source_outputs(self) -> Outputs:
        return self.model.outputs(self.source.images, self.source_view, self.source_recurs)

    @cached_property
    def source_probabilities(self) -> Tensor:
        return self.model.class_probabilities(self.source_outputs)

    @cached_property
    def target_outputs(self) -> Outputs:
        return self.model.outputs(self.target.images, self.target_view, self.target_recurs)

    @cached_property
    def target_probabilities(self) -> Tensor:
        return self.model.class_probabilities(self.target_outputs)

    @torch.no_grad()
    def target_outputs_of(self, teacher: Segmenter) -> Outputs:
        return teacher.outputs(self.target.images, self.target_view, self.target_recurs)


class AdaptationMethod(nn.Module, ABC):
    """Built as `Method(cfg)`. Its parameters are optimised and its `state_dict` is checkpointed.

    A submodule with a `learning_rate` of its own gets Adam at that rate, apart from the network.
    """

    needs_source = True  # False if it can train with DATASETS.TRAIN empty
    reads_target_early = False  # in `early_losses`
    restarts: tuple[
        float, ...
    ] = ()  # the shares of the steps after which the optimiser starts anew

    def __init__(self, start: float = 0) -> None:
        super().__init__()
        self.start = start  # the share of the steps that call `early_losses`, not `losses`

    def reads_target(self, progress: float) -> bool:
        return self.reads_target_early or progress > self.start

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        """Called before the first step, also of a resumed run, once any checkpoint is loaded."""

    def before_step(
        self, model: Segmenter, source: CropStream, target: CropStream, progress: float
    ) -> None:
        """Called before the batches are drawn: the place to begin a stage or set a sampler."""

    def revise(self, step: Step) -> None:
        """Called before any forward pass, to change the step's batches or to supply its outputs."""

    def early_losses(self, step: Step) -> dict[str, Tensor]:
        return {}

    @abstractmethod
    def losses(self, step: Step) -> dict[str, Tensor]:
        """Named scalars. All are logged, and those named `loss_...` are added to the loss."""

    def after_step(self, model: Segmenter) -> None:
        """Called after the optimiser's step, and before a checkpoint is written."""


def build_methods(cfg: CfgNode) -> dict[str, AdaptationMethod]:
    for name in cfg.ADAPTATION.METHODS:
        if name not in ADAPTATION_REGISTRY:
            known = ", ".join(sorted(name for name, _ in ADAPTATION_REGISTRY))
            raise InputError(f"ADAPTATION.METHODS: no method {name!r}. There are: {known}.")
    methods = {name: ADAPTATION_REGISTRY.get(name)(cfg) for name in cfg.ADAPTATION.METHODS}
    needs_source = not methods or any(method.needs_source for method in methods.values())
    if needs_source and not cfg.DATASETS.TRAIN:
        raise InputError("DATASETS.TRAIN is empty, but this run needs labelled frames.")
    return methods
