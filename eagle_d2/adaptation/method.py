"""The interface between the trainer and an adaptation method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from detectron2.config import CfgNode
from detectron2.utils.registry import Registry
from torch import Tensor, nn

from eagle_d2.data import Batch, CropStream
from eagle_d2.errors import InputError
from eagle_d2.modeling import Outputs, Segmenter

ADAPTATION_REGISTRY = Registry("ADAPTATION")


@dataclass
class Step:
    """One training step's data. A forward pass runs when first asked for, and is then shared."""

    model: Segmenter
    labelled: Batch | None  # None only in a run whose methods all do without `source`
    unlabelled: Batch | None  # None only in a run without methods, which use `target`
    progress: float  # the share of SOLVER.MAX_ITER that is done after this step
    swap_view: bool = False  # the source batch takes the target view's prompts

    @property
    def source(self) -> Batch:
        assert self.labelled is not None
        return self.labelled

    @property
    def target(self) -> Batch:
        assert self.unlabelled is not None
        return self.unlabelled

    @cached_property
    def source_outputs(self) -> Outputs:
        view = self.model.target_view if self.swap_view else self.model.source_view
        return self.model.outputs(self.source.images, view)

    @cached_property
    def source_probabilities(self) -> Tensor:
        return self.model.class_probabilities(self.source_outputs)

    @cached_property
    def target_outputs(self) -> Outputs:
        return self.model.outputs(self.target.images, self.model.target_view)

    @cached_property
    def target_probabilities(self) -> Tensor:
        return self.model.class_probabilities(self.target_outputs)


class AdaptationMethod(nn.Module, ABC):
    """Built as `Method(cfg)`. Its parameters are optimised and its `state_dict` is checkpointed."""

    needs_source = True  # False if it can train with DATASETS.TRAIN empty

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        """Called before the first step, also of a resumed run, once any checkpoint is loaded."""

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
