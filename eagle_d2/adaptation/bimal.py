"""BiMaL (Truong et al. 2021): target predictions should be likely under a flow of source labels."""

from detectron2.config import CfgNode
from torch import Tensor

from eagle_d2.data import trained_classes
from eagle_d2.errors import InputError
from eagle_d2.networks.pixel_losses import one_hot

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .parts.flow import Flow, negative_log_likelihood

_COLOUR_SPREAD = 0.1  # of colours from 0 to 1


@ADAPTATION_REGISTRY.register()
class BiMaL(AdaptationMethod):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.BIMAL.START)
        if not self.start:
            raise InputError("ADAPTATION.BIMAL.START must be above 0: the flow trains until then.")
        self.options = cfg.ADAPTATION.BIMAL
        self.flow = Flow(cfg, len(trained_classes(cfg)))

    def early_losses(self, step: Step) -> dict[str, Tensor]:
        labels = one_hot(step.source.labels, len(step.model.classes))
        return {"loss_flow": self.flow.fitting_loss(labels)}

    def losses(self, step: Step) -> dict[str, Tensor]:
        heads = [step.target_probabilities]
        if "auxiliary_logits" in step.target_outputs:
            heads.append(step.target_outputs["auxiliary_logits"].float().softmax(1))
        valid = self.flow.pooled(step.target.valid[:, None].float())
        colours = self.flow.pooled(step.target.images / 255)
        likelihood = smoothness = colours.new_zeros(())
        for head in heads:
            maps = self.flow.pooled(head) * valid
            likelihood = likelihood + negative_log_likelihood(*self.flow.fixed(maps)).mean()
            smoothness = smoothness + roughness(maps, colours).mean()
        weight = self.options.WEIGHT / len(heads)
        return {
            "loss_likelihood": weight * likelihood,
            "loss_smoothness": weight * self.options.SMOOTHNESS * smoothness,
        }


def roughness(maps: Tensor, colours: Tensor) -> Tensor:
    """(B,): the squared differences of neighbours' predictions, where their colours are alike."""
    total = maps.new_zeros(len(maps))
    for axis in (2, 3):
        likeness = (colours.diff(dim=axis).square().sum(1) / (-2 * _COLOUR_SPREAD**2)).exp()
        total = total + (likeness * maps.diff(dim=axis).square().sum(1)).sum((1, 2))
    return total
