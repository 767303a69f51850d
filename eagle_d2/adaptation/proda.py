"""ProDA (Zhang et al. 2021): fixed pseudo-labels corrected by class prototypes, then distilled."""

import bisect
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from torch import Tensor

from eagle_d2.classes import IGNORE
from eagle_d2.data import Batch, CropStream
from eagle_d2.distributed import computed_once, sum_over_processes
from eagle_d2.errors import InputError
from eagle_d2.modeling import Segmenter
from eagle_d2.networks import Outputs
from eagle_d2.networks.pixel_losses import one_hot, resized, resized_labels, surprise

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .parts.discriminator import Discriminator
from .parts.perturbations import distort_colours, mask_blocks
from .parts.survey import survey
from .parts.teacher import MeanTeacher, confident_labels, unpadded


@ADAPTATION_REGISTRY.register()
class ProDA(AdaptationMethod):
    """Stage 0 is the adversarial warm-up, 1 the denoising, and each later one a distillation."""

    reads_target_early = True

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.PRODA.START)
        self.cfg, self.options = cfg, cfg.ADAPTATION.PRODA
        self.boundaries = (self.start, *self.options.DISTILLATIONS)
        if list(self.boundaries) != sorted(self.boundaries):
            raise InputError("ADAPTATION.PRODA.DISTILLATIONS must come after its START.")
        self.restarts = tuple(self.options.DISTILLATIONS) if self.options.STUDENT_WEIGHTS else ()
        self.discriminator = Discriminator(cfg)
        self.fixed = MeanTeacher()  # never updated: the network as the last stage left it
        self.average = MeanTeacher()
        self.stage = 0
        self.prototypes: Tensor | None = None  # (C, D)

    def before_step(
        self, model: Segmenter, source: CropStream, target: CropStream, progress: float
    ) -> None:
        stage = bisect.bisect_left(self.boundaries, progress)
        if stage == self.stage:
            return
        self.stage = stage
        self.fixed.forget()
        self.fixed.of(model)
        self.average.forget()
        if stage == 1:
            self.prototypes = computed_once(lambda: _mean_features(model, target))
        elif self.restarts:
            cfg = self.cfg.clone()
            cfg.defrost()
            if self.options.STUDENT_WEIGHTS != "pretrained":
                cfg.MODEL.TIMM.WEIGHTS = cfg.MODEL.MIT.WEIGHTS = self.options.STUDENT_WEIGHTS
            torch.manual_seed(cfg.SEED + stage)  # the same in all processes
            fresh = build_model(cfg).state_dict()
            # Frozen weights are the teacher's too.
            kept = {name for name, weight in model.named_parameters() if not weight.requires_grad}
            model.load_state_dict({name: fresh[name] for name in fresh.keys() - kept}, strict=False)

    def early_losses(self, step: Step) -> dict[str, Tensor]:
        advent = self.cfg.ADAPTATION.ADVENT
        if step.progress <= advent.START:
            return {}
        fooling, own = self.discriminator(
            step, step.source_probabilities, step.target_probabilities
        )
        return {"loss_warm_up": advent.WEIGHT * fooling, "loss_warm_up_discriminator": own}

    def losses(self, step: Step) -> dict[str, Tensor]:
        taught = self.fixed.target_probabilities(step)
        if self.stage == 1:
            return self._denoising_losses(step, taught)
        labels = confident_labels(taught, step.target, self.options.THRESHOLD)
        student = step.target_probabilities
        return {
            "loss_taught": surprise(student, labels).mean(),
            "loss_distillation": (
                divergence(taught, student) * unpadded(step.target, labels)
            ).mean(),
        }

    def _denoising_losses(self, step: Step, first_guess: Tensor) -> dict[str, Tensor]:
        assert self.prototypes is not None
        model, target = step.model, step.target
        prototypes = self.prototypes.to(model.device)
        features = step.target_outputs_of(self.average.of(model))["features"]
        weights = prototype_weights(features, prototypes)
        labels = confident_labels(resized(weights, first_guess) * first_guess, target)

        sums, counts = map(sum_over_processes, class_sums(features, labels, len(prototypes)))
        moved = prototypes.lerp(sums / counts.clamp(min=1), self.options.PROTOTYPE_RATE)
        self.prototypes = torch.where(counts > 0, moved, prototypes)

        strong = mask_blocks(distort_colours(target.images, 0.4), target.images.shape[-1] // 8, 0.1)
        student = prototype_weights(model.outputs(strong, step.target_view)["features"], prototypes)
        structure = divergence(weights, student) * unpadded(target, weights) / len(prototypes)
        probabilities, valid = step.target_probabilities, labels != IGNORE
        hard = one_hot(labels, len(prototypes)).clamp(min=1e-4)
        reverse = -(probabilities * hard.log()).sum(1) * valid
        return {
            "loss_denoised": (0.1 * surprise(probabilities, labels) + reverse).mean(),
            "loss_structure": 10 * structure.mean(),
            "loss_spread": -0.1 * (probabilities.clamp(min=1e-8).log().mean(1) * valid).mean(),
        }

    def after_step(self, model: Segmenter) -> None:
        self.average.update(model, self.options.MOMENTUM)

    def get_extra_state(self) -> dict[str, Any]:
        return {"stage": self.stage, "prototypes": self.prototypes}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.stage, self.prototypes = state["stage"], state["prototypes"]


def prototype_weights(features: Tensor, prototypes: Tensor) -> Tensor:
    """(B, C, h, w): the softmax of minus each cell's distance to each prototype."""
    cells = features.float().permute(0, 2, 3, 1)
    distances = torch.cdist(cells.flatten(0, 2), prototypes, compute_mode="use_mm_for_euclid_dist")
    return (-distances.unflatten(0, cells.shape[:3]).permute(0, 3, 1, 2).contiguous()).softmax(1)


def class_sums(features: Tensor, labels: Tensor, class_count: int) -> tuple[Tensor, Tensor]:
    """Of each class's features (C, D), and of its cells (C, 1)."""
    masks = one_hot(resized_labels(labels, features), class_count)
    return torch.einsum("bchw,bdhw->cd", masks, features.float()), masks.sum((0, 2, 3))[:, None]


def divergence(teacher: Tensor, student: Tensor) -> Tensor:
    """KL(teacher ‖ student) of each cell."""
    return (teacher * (teacher.clamp(min=1e-12).log() - student.clamp(min=1e-12).log())).sum(1)


def _mean_features(model: Segmenter, target: CropStream) -> Tensor:
    def look(outputs: Outputs, batch: Batch) -> Tensor:
        labels = confident_labels(model.class_probabilities(outputs), batch)
        return torch.cat(class_sums(outputs["features"], labels, len(model.classes)), 1).cpu()

    total = sum(survey(model, target, model.target_view, look), torch.zeros(()))
    return total[:, :-1] / total[:, -1:].clamp(min=1)
