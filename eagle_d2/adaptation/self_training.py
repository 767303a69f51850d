"""Training on a mean teacher's labels of the target crops, once they follow the image's edges."""

import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.data import IGNORE, Batch, ClassSet, CropStream
from eagle_d2.modeling import Segmenter

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .smoothing import smooth_along_edges
from .teacher import MeanTeacher


@ADAPTATION_REGISTRY.register()
class SelfTraining(AdaptationMethod):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.options = options = cfg.ADAPTATION.SELF_TRAINING
        self.needs_source = options.START > 0 or not cfg.MODEL.WEIGHTS
        self.teacher = MeanTeacher()
        names = ClassSet.from_config(cfg).names
        unsmoothed = torch.tensor([name in options.UNSMOOTHED_CLASSES for name in names])
        self.unsmoothed: Tensor
        self.register_buffer("unsmoothed", unsmoothed, persistent=False)
        self._started = False

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        self.teacher.attach(model)

    def losses(self, step: Step) -> dict[str, Tensor]:
        self._started = step.progress > self.options.START
        if not self._started:
            return {}
        probabilities = self.teacher.probabilities(step.target.images, step.model.target_view)
        labels = self.pseudo_labels(probabilities, step.target)
        # Not the network's own loss: with class weights or Dice, rare classes grow without end.
        surprise = F.nll_loss(
            step.target_probabilities.clamp(min=1e-8).log(),
            labels.long(),
            ignore_index=IGNORE,
            reduction="none",
        )
        return {
            "loss_pseudo": self.options.WEIGHT * surprise.mean(),
            "pseudo/kept": (labels != IGNORE).float().mean(),
        }

    def pseudo_labels(self, probabilities: Tensor, batch: Batch) -> Tensor:
        """(B, h, w), at the size of the probabilities."""
        if steps := self.options.SMOOTHING_STEPS:
            keep = self.unsmoothed[probabilities.max(1, keepdim=True).indices]
            smoothed = smooth_along_edges(probabilities, batch.images, steps)
            probabilities = torch.where(keep, probabilities, smoothed)
        confidence, labels = probabilities.max(1)
        padding = F.interpolate(batch.labels[:, None], labels.shape[1:], mode="nearest-exact")
        ignored = (confidence < self.options.THRESHOLD) | (padding[:, 0] == IGNORE)
        return labels.byte().masked_fill(ignored, IGNORE)

    def after_step(self, model: Segmenter) -> None:
        self.teacher.update(model, self.options.MOMENTUM if self._started else 0)
