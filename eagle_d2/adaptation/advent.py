"""AdvEnt (Vu et al. 2019): the target's entropy maps should pass for the source's."""

from detectron2.config import CfgNode
from torch import Tensor, nn

from eagle_d2.networks import Outputs

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .parts.discriminator import Discriminator, self_information
from .parts.teacher import unpadded


@ADAPTATION_REGISTRY.register()
class AdvEnt(AdaptationMethod):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.ADVENT.START)
        self.options = options = cfg.ADAPTATION.ADVENT
        # Only DeepLabV2 has a second head.
        heads = 1 + (cfg.MODEL.META_ARCHITECTURE == "DeepLabV2")
        self.discriminators = nn.ModuleList(
            Discriminator(cfg) for _ in range(heads if options.ADVERSARIAL else 0)
        )

    def losses(self, step: Step) -> dict[str, Tensor]:
        source = self.maps(step.source_outputs, step.source_probabilities)
        target = self.maps(step.target_outputs, step.target_probabilities)
        heads = (("", self.options.WEIGHT), ("_auxiliary", self.options.AUXILIARY_WEIGHT))
        losses = {}
        for head, (name, weight) in enumerate(heads[: len(target)]):
            if self.options.ADVERSARIAL:
                fooling, own = self.discriminators[head](step, source[head], target[head])
                losses[f"loss_adversarial{name}"] = weight * fooling
                losses[f"loss_discriminator{name}"] = own
            else:
                entropy = target[head].sum(1) * unpadded(step.target, target[head])
                losses[f"loss_entropy{name}"] = weight * entropy.mean()
        return losses

    def maps(self, outputs: Outputs, probabilities: Tensor) -> list[Tensor]:
        """What the discriminator of each head reads."""
        heads = [probabilities]
        if "auxiliary_logits" in outputs:
            heads.append(outputs["auxiliary_logits"].float().softmax(1))
        return [self_information(head) for head in heads]
