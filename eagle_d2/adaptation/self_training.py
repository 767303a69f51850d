"""Training on a mean teacher's labels of the target crops, once they follow the image's edges."""

import torch
from detectron2.config import CfgNode
from torch import Tensor

from eagle_d2.classes import IGNORE
from eagle_d2.data import Batch, trained_classes
from eagle_d2.modeling import Segmenter
from eagle_d2.networks.pixel_losses import surprise

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .parts.smoothing import smooth_along_edges
from .parts.teacher import MeanTeacher, confident_labels


@ADAPTATION_REGISTRY.register()
class SelfTraining(AdaptationMethod):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.SELF_TRAINING.START)
        self.options = options = cfg.ADAPTATION.SELF_TRAINING
        self.needs_source = options.START > 0 or not cfg.MODEL.WEIGHTS
        self.teacher = MeanTeacher()
        classes = trained_classes(cfg)
        unsmoothed = torch.zeros(len(classes), dtype=torch.bool)
        unsmoothed[classes.indices_of(options.UNSMOOTHED_CLASSES)] = True
        self.unsmoothed: Tensor
        self.register_buffer("unsmoothed", unsmoothed, persistent=False)

    def losses(self, step: Step) -> dict[str, Tensor]:
        labels = self.pseudo_labels(self.teacher.target_probabilities(step), step.target)
        # Not the network's own loss: with class weights or Dice, rare classes grow without end.
        return {
            "loss_pseudo": self.options.WEIGHT * surprise(step.target_probabilities, labels).mean(),
            "pseudo/kept": (labels != IGNORE).float().mean(),
        }

    def pseudo_labels(self, probabilities: Tensor, batch: Batch) -> Tensor:
        """(B, h, w), at the size of the probabilities."""
        if steps := self.options.SMOOTHING_STEPS:
            keep = self.unsmoothed[probabilities.max(1, keepdim=True).indices]
            smoothed = smooth_along_edges(probabilities, batch.images, steps)
            probabilities = torch.where(keep, probabilities, smoothed)
        return confident_labels(probabilities, batch, self.options.THRESHOLD)

    def after_step(self, model: Segmenter) -> None:
        self.teacher.update(model, self.options.MOMENTUM)
