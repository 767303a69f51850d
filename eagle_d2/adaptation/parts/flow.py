"""A multi-scale RealNVP: a bijection from maps to Gaussian noise, with its log-determinant."""

import math

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from eagle_d2.errors import InputError

# Of the noise that gives one-hot maps and 8-bit images a density.
_NOISE = 0.1


class _Coupling(nn.Module):
    """Scales and shifts half of the channels by what the others show, and swaps the halves."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        last = nn.Conv2d(hidden, channels, 3, 1, 1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.network = nn.Sequential(
            nn.Conv2d(channels // 2, hidden, 3, 1, 1),
            nn.ReLU(),
            nn.Conv2d(hidden, hidden, 1),
            nn.ReLU(),
            last,
        )

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        kept, changed = maps.chunk(2, 1)
        log_scale, shift = self.network(kept).chunk(2, 1)
        log_scale = log_scale.tanh()
        return torch.cat([(changed + shift) * log_scale.exp(), kept], 1), log_scale.sum((1, 2, 3))


class Flow(nn.Module):
    def __init__(self, cfg: CfgNode, channels: int) -> None:
        super().__init__()
        options = cfg.ADAPTATION.FLOW
        if options.SIZE % 2**options.SCALES:
            raise InputError("ADAPTATION.FLOW.SIZE must be a multiple of 2 to the power of SCALES.")
        self.learning_rate: float = options.LEARNING_RATE
        self.size = (options.SIZE, options.SIZE)
        self.scales = nn.ModuleList(
            nn.ModuleList(
                _Coupling(4 * channels << scale, options.CHANNELS) for _ in range(options.COUPLINGS)
            )
            for scale in range(options.SCALES)
        )

    def pooled(self, maps: Tensor) -> Tensor:
        return F.interpolate(maps, self.size, mode="bilinear", antialias=True)

    def forward(self, maps: Tensor) -> tuple[list[Tensor], Tensor]:
        """The latent maps that leave at each scale, and log |det| (B,)."""
        latents, log_determinant = [], maps.new_zeros(len(maps))
        for couplings in self.scales:
            maps = F.pixel_unshuffle(maps, 2)
            for coupling in couplings.children():
                maps, change = coupling(maps)
                log_determinant = log_determinant + change
            finished, maps = maps.chunk(2, 1)
            latents.append(finished)
        return [*latents, maps], log_determinant

    def fixed(self, maps: Tensor) -> tuple[list[Tensor], Tensor]:
        """As `forward`, of maps of any size, with no gradient for the flow itself."""
        weights = {name: weight.detach() for name, weight in self.named_parameters()}
        return functional_call(self, weights, self.pooled(maps))

    def fitting_loss(self, maps: Tensor) -> Tensor:
        """The negative log-likelihood for each dimension, less its constant."""
        maps = self.pooled(maps)
        noisy = maps + _NOISE * torch.randn_like(maps)
        return negative_log_likelihood(*self(noisy)).mean() / math.prod(maps.shape[1:])


def negative_log_likelihood(latents: list[Tensor], log_determinant: Tensor) -> Tensor:
    """(B,): ½‖z‖² - log |det|."""
    return sum(latent.square().sum((1, 2, 3)) for latent in latents) / 2 - log_determinant
