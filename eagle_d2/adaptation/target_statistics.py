"""Target crops pass through the network with no loss: the control for methods that read them."""

import torch
from detectron2.config import CfgNode
from torch import Tensor

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step


@ADAPTATION_REGISTRY.register()
class TargetStatistics(AdaptationMethod):
    """It changes only the running statistics of batch norms that are not frozen."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.TARGET_STATISTICS.START)

    def losses(self, step: Step) -> dict[str, Tensor]:
        return pass_target_through(step)


def pass_target_through(step: Step) -> dict[str, Tensor]:
    with torch.no_grad():
        probabilities = step.model.class_probabilities(step.target_outputs_of(step.model))
    return {"pseudo/confidence": probabilities.amax(1).mean()}
