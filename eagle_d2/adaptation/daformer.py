"""DAFormer's self-training (Hoyer et al. 2022): class mix, rare classes and a feature distance."""

import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import IGNORE
from eagle_d2.data import CropStream, trained_classes
from eagle_d2.data.samplers import RareClasses, class_pixels
from eagle_d2.distributed import computed_once, mean_over_processes
from eagle_d2.errors import InputError
from eagle_d2.modeling import Segmenter
from eagle_d2.networks.backbones.backbone import backbones_of
from eagle_d2.networks.pixel_losses import one_hot, resized, resized_labels, surprise

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .parts.perturbations import class_mix_masks, distort_colours
from .parts.teacher import MeanTeacher, confident_labels

_THING_SHARE = 0.75  # of a cell


@ADAPTATION_REGISTRY.register()
class DAFormerTraining(AdaptationMethod):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.DAFORMER.START)
        self.cfg, self.options = cfg, cfg.ADAPTATION.DAFORMER
        self.things = trained_classes(cfg).indices_of(self.options.THINGS)
        self.teacher = MeanTeacher()
        self.updates = 0
        self._taught = False
        self._pretrained: list[torch.nn.Module] = []  # no submodule, and so in no checkpoint

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        options = self.options
        if options.RARE_CLASS_TEMPERATURE:
            pixels = computed_once(lambda: class_pixels(source.frames, source.classes))
            sampler = RareClasses(pixels, options.RARE_CLASS_TEMPERATURE, options.RARE_CLASS_PIXELS)
            if not sampler.classes:
                raise InputError("ADAPTATION.DAFORMER.RARE_CLASS_PIXELS: no frame has so many.")
            source.sampler = sampler
        if options.FEATURE_DISTANCE_WEIGHT and self.things and not self.cfg.MODEL.TIMM.FROZEN:
            torch.manual_seed(self.cfg.SEED)  # random weights must be the same after a resume
            backbone = build_model(self.cfg).backbone
            if any(part.learns_levels for part in backbones_of(backbone)):
                raise InputError(
                    "A plain ViT's learned pyramid has no pretrained features to stay close to. "
                    "Set ADAPTATION.DAFORMER.FEATURE_DISTANCE_WEIGHT 0.0."
                )
            self._pretrained = [backbone.to(model.device).eval().requires_grad_(False)]

    def early_losses(self, step: Step) -> dict[str, Tensor]:
        if not self._pretrained:
            return {}
        with step.model.autocast():
            *_, reference = self._pretrained[0](step.source.images).values()
        encoded = step.source_outputs["encoded"]
        distance = feature_distance(encoded, reference, step.source.labels, self.things)
        return {"loss_feature_distance": self.options.FEATURE_DISTANCE_WEIGHT * distance}

    def losses(self, step: Step) -> dict[str, Tensor]:
        self._taught, target = True, step.target
        probabilities = resized(self.teacher.target_probabilities(step), target.images)
        sure = confident_labels(probabilities, target, self.options.THRESHOLD) != IGNORE
        quality = mean_over_processes(sure.sum() / target.valid.sum().clamp(min=1))
        labels = confident_labels(probabilities, target)
        losses = self.pseudo_label_losses(step, labels, quality)
        return self.early_losses(step) | losses | {"pseudo/quality": quality}

    def pseudo_label_losses(self, step: Step, labels: Tensor, quality: Tensor) -> dict[str, Tensor]:
        """The teacher's `labels` (B, H, W) each weigh `quality`, and pasted source pixels 1."""
        source = step.source
        pasted = class_mix_masks(source.labels)
        images = distort_colours(torch.where(pasted[:, None], source.images, step.target.images))
        probabilities = step.model.probabilities(images, step.target_view)
        errors = surprise(probabilities, torch.where(pasted, source.labels, labels))
        weights = resized_labels(torch.where(pasted, 1, quality), errors)
        return {"loss_mixed": (weights * errors).mean()}

    def after_step(self, model: Segmenter) -> None:
        if self._taught:
            self.updates += 1
            self.teacher.update(model, min(1 - 1 / (self.updates + 1), self.options.MOMENTUM))

    def get_extra_state(self) -> dict[str, int]:
        return {"updates": self.updates}

    def set_extra_state(self, state: dict[str, int]) -> None:
        self.updates = state["updates"]


def feature_distance(
    encoded: Tensor, reference: Tensor, labels: Tensor, things: list[int]
) -> Tensor:
    """The mean distance over the cells that one thing class mostly fills; zero if none does."""
    masks = one_hot(labels, max(things) + 1)[:, things]
    cells = (
        F.adaptive_avg_pool2d(masks, (encoded.shape[2], encoded.shape[3])).amax(1) >= _THING_SHARE
    )
    distances = torch.linalg.vector_norm(encoded.float() - reference.float(), dim=1)
    return (distances * cells).sum() / cells.sum().clamp(min=1)
