"""AdvEnt's discriminator, and the maps that it reads."""

import itertools
import math

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from eagle_d2.data import trained_classes
from eagle_d2.networks.pixel_losses import resized

from ..method import Step


def self_information(probabilities: Tensor) -> Tensor:
    """-p log p / log C. Its sum over classes is the entropy, from 0 to 1."""
    logs = probabilities.clamp(min=1e-30).log()
    return probabilities * logs / -math.log(probabilities.shape[1])


class Discriminator(nn.Module):
    """A positive logit says "target"."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        options = cfg.ADAPTATION.ADVENT
        self.learning_rate: float = options.LEARNING_RATE
        widths = [len(trained_classes(cfg)), *(options.CHANNELS << n for n in range(4)), 1]
        layers: list[nn.Module] = []
        for before, after in itertools.pairwise(widths):
            layers += [nn.Conv2d(before, after, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
        self.layers = nn.Sequential(*layers[:-1])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, step: Step, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The loss that trains only the network to fool it, and the one that trains only itself."""
        source, target = (
            resized(maps, step.target.images).contiguous(memory_format=torch.channels_last)
            for maps in (source, target)
        )
        fixed = {name: weight.detach() for name, weight in self.layers.named_parameters()}
        with step.model.autocast():
            fooled = functional_call(self.layers, fixed, target).float()
            of_source, of_target = (self.layers(maps.detach()).float() for maps in (source, target))
        own = (F.softplus(of_source).mean() + F.softplus(-of_target).mean()) / 2
        return F.softplus(fooled).mean(), own
