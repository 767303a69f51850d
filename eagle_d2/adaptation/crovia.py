"""CROVIA (Truong et al. 2023), reconstructed: EAGLE's Eq. 6, measured in two flows' latents."""

import torch
from detectron2.config import CfgNode
from torch import Tensor

from eagle_d2.data import Batch, trained_classes
from eagle_d2.distributed import gather_rows
from eagle_d2.errors import InputError
from eagle_d2.networks.pixel_losses import one_hot

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .parts.flow import Flow
from .parts.teacher import unpadded


@ADAPTATION_REGISTRY.register()
class CROVIA(AdaptationMethod):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.CROVIA.START)
        if not self.start:
            raise InputError("ADAPTATION.CROVIA.START must be above 0: the flows train until then.")
        self.options = cfg.ADAPTATION.CROVIA
        self.class_count = len(trained_classes(cfg))
        self.image_flow, self.label_flow = Flow(cfg, 3), Flow(cfg, self.class_count)

    def early_losses(self, step: Step) -> dict[str, Tensor]:
        labels = one_hot(step.source.labels, self.class_count)
        return {
            "loss_image_flow": self.image_flow.fitting_loss(_centred(step.source)),
            "loss_label_flow": self.label_flow.fitting_loss(labels),
        }

    def losses(self, step: Step) -> dict[str, Tensor]:
        predictions = step.target_probabilities
        predictions = predictions * unpadded(step.target, predictions)[:, None]
        images = self._distances(self.image_flow, _centred(step.source), _centred(step.target))
        labels = one_hot(step.source.labels, self.class_count)
        segmentations = self._distances(self.label_flow, labels, predictions)
        errors = images - self.options.ALPHA * segmentations
        return {
            "loss_geico": self.options.WEIGHT * errors.square().mean(),
            "geico/D_x": images.mean(),
            "geico/D_y": segmentations.mean(),
        }

    def _distances(self, flow: Flow, source: Tensor, target: Tensor) -> Tensor:
        source, target = (gather_rows(gaussians(flow.fixed(maps)[0])) for maps in (source, target))
        return squared_wasserstein(source, target).clamp(max=self.options.CAP)


def gaussians(latents: list[Tensor]) -> Tensor:
    """(B, 2, channels): the mean and deviation of each latent channel over its positions."""
    moments = [torch.var_mean(latent, (2, 3), correction=0) for latent in latents]
    return torch.cat([torch.stack([mean, (var + 1e-8).sqrt()], 1) for var, mean in moments], 2)


def squared_wasserstein(source: Tensor, target: Tensor) -> Tensor:
    """(B, M) between Gaussians of independent channels, as the mean over the channels."""
    return (source[:, None] - target).square().sum(2).mean(2)


def _centred(batch: Batch) -> Tensor:
    return batch.images / 127.5 - 1
