"""A moving average of the network, which labels target frames."""

import copy

import torch
from torch import Tensor, nn

from eagle_d2.modeling import Segmenter, TimmStages


class MeanTeacher(nn.Module):
    """Frozen weights are shared with the student, and are no part of this module's state."""

    def __init__(self) -> None:
        super().__init__()
        self._averages: dict[str, Tensor] = {}

    def attach(self, student: Segmenter) -> None:
        """After any checkpoint is loaded."""
        frozen = {id(weight): weight for weight in student.parameters() if not weight.requires_grad}
        network = copy.deepcopy(student, dict(frozen)).eval().requires_grad_(False)
        for module in network.modules():
            if isinstance(module, TimmStages):  # it sees training crops, though in evaluation mode
                module.cache.in_evaluation = module.cache.in_training
        network.load_state_dict(self._averages, strict=False)
        self._averages = {
            name: tensor.detach()
            for name, tensor in network.state_dict(keep_vars=True).items()
            if id(tensor) not in frozen
        }
        self._probabilities = network.probabilities  # not a submodule, so `train` cannot reach it

    @torch.no_grad()
    def update(self, student: Segmenter, momentum: float) -> None:
        current = student.state_dict()
        for name, average in self._averages.items():
            if average.is_floating_point():
                average.lerp_(current[name], 1 - momentum)

    @torch.no_grad()
    def probabilities(self, images: Tensor, view: str) -> Tensor:
        return self._probabilities(images, view)

    def get_extra_state(self) -> dict[str, Tensor]:
        return self._averages

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        self._averages = state
