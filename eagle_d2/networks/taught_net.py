"""A trained DetailNet under a linear layer that names a user's own classes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .detail_net import DetailNet
from .network import Outputs
from .precision import autocast

_LEAST_LOG = -8  # of a probability; the base network is not to be believed beyond that
# Standard deviations of a pixel's distance from a cell: in cells, in levels and in probabilities.
_PLACE_SPREAD, _COLOUR_SPREAD, _OPINION_SPREAD = 0.7, 35, 0.5


class Description(NamedTuple):
    """All that the taught layers read. Pixels are those of the base network's logits."""

    cells: Tensor  # (B, D, h, w): the backbone's last map, and then the base network's hidden one
    opinion: Tensor  # (B, 2K, H, W): log p of the base network's K classes, and then log (1 - p)
    shares: Tensor  # (B, 9, H, W): what a pixel takes from each of the 3 by 3 cells around it


def describe(images: Tensor, outputs: Outputs) -> Description:
    """From a DetailNet's outputs for these images."""
    with autocast(images.device):
        encoded, probabilities = outputs["encoded"].float(), outputs["logits"].float().softmax(1)
        factor = probabilities.shape[2] // encoded.shape[2]
        hidden = outputs["features"].float()
        hidden = F.avg_pool2d(hidden, hidden.shape[2] // encoded.shape[2])
        colours = F.interpolate(images, probabilities.shape[2:], mode="bilinear", antialias=True)
        guide = torch.cat([colours / _COLOUR_SPREAD, probabilities / _OPINION_SPREAD], 1)
        opinion = torch.cat([probabilities, 1 - probabilities], 1).clamp(min=1e-6).log()
        return Description(
            torch.cat([encoded, hidden], 1), opinion.clamp(min=_LEAST_LOG), _shares(guide, factor)
        )


def neighbours(cells: Tensor) -> Tensor:
    """(B, C, 9, h, w): the 3 by 3 cells around each of (B, C, h, w)."""
    height, width = cells.shape[2:]
    padded = F.pad(cells, (1, 1, 1, 1), "replicate")
    return torch.stack(
        [padded[..., y : y + height, x : x + width] for y in range(3) for x in range(3)], 2
    )


def among_pixels(cells: Tensor, shares: Tensor) -> Tensor:
    """From (B, C, h, w) to (B, C, H, W): each pixel takes its shares of the cells around it."""
    near = F.interpolate(neighbours(cells).flatten(1, 2), shares.shape[2:])
    return (near.unflatten(1, (-1, 9)) * shares[:, None]).sum(2)


def _shares(guide: Tensor, factor: int) -> Tensor:
    """A pixel listens to the near cells that look like it, so classes end at the image's edges."""
    pixels = F.pixel_unshuffle(guide, factor).unflatten(
        1, (-1, 1, factor**2)
    )  # (B, G, 1, f², h, w)
    unlike = (pixels - neighbours(F.avg_pool2d(guide, factor))[:, :, :, None]).square().sum(1)
    within = (torch.arange(factor, device=guide.device) + 0.5) / factor - 0.5
    apart = ((within - torch.arange(-1, 2, device=guide.device)[:, None]) / _PLACE_SPREAD).square()
    far = (apart[:, None, :, None] + apart[None, :, None, :]).reshape(9, factor**2, 1, 1)
    return F.pixel_shuffle((-(unlike + far) / 2).softmax(1).flatten(1, 2), factor)


class TaughtNet(DetailNet):
    """The base network keeps its tensors' names and its own `base_class_count` classes."""

    def __init__(self, *, base_class_count: int = 7, **others: Any) -> None:
        super().__init__(**others)
        hidden_dim = self.classifier.in_channels
        self.classifier = nn.Conv2d(hidden_dim, base_class_count, 1)
        if self.detail is not None:
            channels = self.detail.smooth.out_channels
            self.detail.classifier[-1] = nn.Conv2d(channels, base_class_count, 1)
        *_, last = self.backbone.output_shape().values()
        self.from_cells = nn.Conv2d(last.channels + hidden_dim, len(self.classes), 1, bias=False)
        self.from_opinion = nn.Conv2d(2 * base_class_count, len(self.classes), 1)

    def run_network(self, images: Tensor, view: str) -> Outputs:
        outputs = super().run_network(images, view)
        cells, opinion, shares = describe(images.float(), outputs)
        with autocast(self.device):
            logits = among_pixels(self.from_cells(cells), shares) + self.from_opinion(opinion)
        return outputs | {"logits": logits}
