"""A moving average of the network, and the labels that it gives target crops."""

import copy

import torch
from torch import Tensor, nn

from eagle_d2.classes import IGNORE
from eagle_d2.data import Batch
from eagle_d2.modeling import Segmenter
from eagle_d2.networks.pixel_losses import resized_labels

from ..method import Step


class MeanTeacher(nn.Module):
    """It starts as the student is when first used, and runs in evaluation mode.

    Frozen weights are shared with the student, and are no part of this module's state.
    """

    def __init__(self) -> None:
        super().__init__()
        self.forget()

    def forget(self) -> None:
        self._averages: dict[str, Tensor] = {}
        self._network: list[Segmenter] = []  # not a submodule, so `train` cannot reach it

    def of(self, student: Segmenter) -> Segmenter:
        if not self._network:
            shared = {
                id(weight): weight for weight in student.parameters() if not weight.requires_grad
            }
            for module in student.modules():
                if getattr(module, "shared_with_teachers", False):
                    shared |= {
                        id(part): part for part in module.state_dict(keep_vars=True).values()
                    }
            network = copy.deepcopy(student, dict(shared)).eval()
            network.load_state_dict(self._averages, strict=False)
            self._averages = {
                name: tensor.requires_grad_(False)
                for name, tensor in network.state_dict(keep_vars=True).items()
                if id(tensor) not in shared
            }
            self._network = [network]
        return self._network[0]

    def target_probabilities(self, step: Step) -> Tensor:
        teacher = self.of(step.model)
        return teacher.class_probabilities(step.target_outputs_of(teacher))

    @torch.no_grad()
    def update(self, student: Segmenter, momentum: float) -> None:
        """Does nothing before the first use."""
        current = student.state_dict() if self._network else {}
        for name, average in self._averages.items():
            if name in current and average.is_floating_point():
                average.lerp_(current[name], 1 - momentum)

    def get_extra_state(self) -> dict[str, Tensor]:
        return {name: tensor.detach() for name, tensor in self._averages.items()}

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        self._averages, self._network = state, []


def unpadded(batch: Batch, like: Tensor) -> Tensor:
    """(B, h, w) bool, at the size of a map."""
    return resized_labels(batch.labels, like) != IGNORE


def confident_labels(probabilities: Tensor, batch: Batch, threshold: float = 0) -> Tensor:
    """(B, h, w) uint8, ignored on padding and where the top probability is under the threshold."""
    confidence, labels = probabilities.max(1)
    kept = (confidence >= threshold) & unpadded(batch, labels)
    return labels.byte().masked_fill(~kept, IGNORE)
