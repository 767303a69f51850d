"""SAC (Araslanov and Roth 2021): self-training on labels fused over zooms and flips."""

import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import IGNORE
from eagle_d2.data import CropStream, trained_classes
from eagle_d2.data.samplers import ClassImportance
from eagle_d2.distributed import computed_once, mean_over_processes
from eagle_d2.modeling import Segmenter
from eagle_d2.networks.pixel_losses import one_hot, surprise

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .parts.perturbations import distort_colours
from .parts.survey import survey
from .parts.teacher import MeanTeacher
from .target_statistics import pass_target_through

_PRIOR_MOMENTUM = 0.99
_FOCAL_POWER = 3


@ADAPTATION_REGISTRY.register()
class SAC(AdaptationMethod):
    reads_target_early = True

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.SAC.START)
        self.options = cfg.ADAPTATION.SAC
        self.teacher = MeanTeacher()
        self.prior: Tensor
        self.register_buffer("prior", torch.zeros(len(trained_classes(cfg))))
        self.masses: Tensor | None = None  # (target frames, C) mean probabilities at START
        self.steps = 0

    def before_step(
        self, model: Segmenter, source: CropStream, target: CropStream, progress: float
    ) -> None:
        if progress <= self.start:
            return
        if self.masses is None:
            means = survey(
                model,
                target,
                model.target_view,
                lambda outputs, _: model.class_probabilities(outputs).mean((2, 3)).cpu(),
            )
            self.masses = masses = computed_once(lambda: torch.cat(list(means)))
            self.prior.copy_(masses.mean(0))
        if target.sampler is None:
            target.sampler = ClassImportance(self.masses.numpy())
        self.steps += 1

    def early_losses(self, step: Step) -> dict[str, Tensor]:
        return pass_target_through(step)

    def losses(self, step: Step) -> dict[str, Tensor]:
        views, model = self.options.VIEWS, step.model
        count = max(len(step.target.images) // views, 1)  # so that their views fill one batch
        crops = torch.cat([step.target.images, step.target.valid[:, None].byte()], 1)[:count]
        windows = random_windows(count, views).to(model.device)
        seen = warp(crops.float().repeat_interleave(views, 0), windows, "border")
        images = seen[:, :3].round().byte()
        named = [view for view in step.target_view[:count] for _ in range(views)]
        with torch.no_grad():
            fused = fuse(self.teacher.of(model).probabilities(images, named), windows, views)
            self.prior.lerp_(mean_over_processes(fused.mean((0, 2, 3))), 1 - _PRIOR_MOMENTUM)
            labels, weights = weighted_labels(fused, self.prior)
            padding = F.interpolate(seen[:, 3:], labels.shape[1:])[:, 0] < 0.5
            labels = labels.masked_fill(padding, IGNORE)
        student = model.probabilities(distort_colours(images, 0.4, 0.2), named)
        return {
            "loss_consistency": self.options.WEIGHT * (weights * surprise(student, labels)).mean(),
            "pseudo/kept": (labels != IGNORE).float().mean(),
        }

    def after_step(self, model: Segmenter) -> None:
        if self.steps % self.options.UPDATE_PERIOD == 0:
            self.teacher.update(model, self.options.MOMENTUM)

    def get_extra_state(self) -> tuple[Tensor | None, int]:
        return self.masses, self.steps

    def set_extra_state(self, state: tuple[Tensor | None, int]) -> None:
        self.masses, self.steps = state


def random_windows(count: int, views: int) -> Tensor:
    """(count x views, 3, 3) from a view's coordinates to its crop's. Each first view is whole."""
    zoom = torch.empty(count, views, 1).uniform_(0.5, 1)
    zoom[:, 0] = 1
    flip = torch.where(torch.rand(count, views, 1) < 0.5, -1, 1)
    windows = torch.diag_embed(torch.cat([zoom * flip, zoom, torch.ones_like(zoom)], 2))
    windows[..., :2, 2] = (1 - zoom) * (2 * torch.rand(count, views, 2) - 1)
    return windows.flatten(0, 1)


def warp(maps: Tensor, windows: Tensor, padding: str) -> Tensor:
    grid = F.affine_grid(windows[:, :2], list(maps.shape), align_corners=False)
    return F.grid_sample(maps, grid, padding_mode=padding, align_corners=False)


def fuse(probabilities: Tensor, windows: Tensor, views: int) -> Tensor:
    """For each view, the mean of all the views of its crop that cover each pixel."""
    total = warp(probabilities, windows.inverse(), "zeros").unflatten(0, (-1, views)).sum(1)
    mean = total / total.sum(1, keepdim=True)
    return warp(mean.repeat_interleave(views, 0), windows, "border")


def weighted_labels(probabilities: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """Labels above each class's threshold, lower for rare ones, and their focal weights."""
    confidence, labels = probabilities.max(1)
    peaks = (one_hot(labels, len(prior)) * confidence[:, None]).amax((2, 3))
    thresholds = (0.75 * (1 - (prior / -0.001).exp()) * peaks).clamp(min=0.2)
    kept = confidence > thresholds.gather(1, labels.flatten(1)).view_as(labels)
    return labels.byte().masked_fill(~kept, IGNORE), confidence * (
        1 - prior[labels]
    ) ** _FOCAL_POWER
