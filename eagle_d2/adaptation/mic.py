"""MIC (Hoyer et al. 2023): DAFormer's self-training, and the same labels for a masked crop."""

from torch import Tensor

from eagle_d2.networks.pixel_losses import surprise

from .daformer import DAFormerTraining
from .method import ADAPTATION_REGISTRY, Step
from .parts.perturbations import distort_colours, mask_blocks


@ADAPTATION_REGISTRY.register()
class MIC(DAFormerTraining):
    def pseudo_label_losses(self, step: Step, labels: Tensor, quality: Tensor) -> dict[str, Tensor]:
        options = self.cfg.ADAPTATION.MIC
        images = mask_blocks(
            distort_colours(step.target.images), options.BLOCK, options.MASKED_SHARE
        )
        errors = surprise(step.model.probabilities(images, step.target_view), labels)
        masked = {"loss_masked": options.WEIGHT * quality * errors.mean()}
        return super().pseudo_label_losses(step, labels, quality) | masked
