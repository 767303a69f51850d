"""DADA (Vu et al. 2019): AdvEnt that learns the source's depth too, and weighs its maps by it."""

import os

import torch
from detectron2.config import CfgNode
from torch import Tensor

from eagle_d2.data import CropStream, get_dataset
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.modeling import Segmenter
from eagle_d2.networks import Outputs
from eagle_d2.networks.pixel_losses import resized

from .advent import AdvEnt
from .method import ADAPTATION_REGISTRY, Step


@ADAPTATION_REGISTRY.register()
class DADA(AdvEnt):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg)
        if cfg.MODEL.META_ARCHITECTURE != "DeepLabV2" or not cfg.MODEL.DEEPLAB.DEPTH:
            raise InputError("DADA needs the network DeepLabV2, with MODEL.DEEPLAB.DEPTH True.")
        self.depth_weight: float = cfg.ADAPTATION.DADA.DEPTH_WEIGHT
        self.depth_files: dict[str, str] = {}
        for name in dict.fromkeys(cfg.DATASETS.TRAIN):
            self.depth_files |= get_dataset(name).depth_files()
        if missing := [path for path in self.depth_files.values() if not os.path.isfile(path)]:
            raise InputError(f"DADA needs these depth maps:{bullet_list(missing)}")

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        source.depth_files = self.depth_files

    def early_losses(self, step: Step) -> dict[str, Tensor]:
        source = step.source
        predicted = resized(step.source_outputs["inverse_depth"], source.labels)[:, 0]
        errors = (predicted - 2**16 / (source.depth + 1)) * source.valid
        total = reverse_huber(errors).sum() / source.valid.sum().clamp(min=1)
        return {"loss_depth": self.depth_weight * total}

    def losses(self, step: Step) -> dict[str, Tensor]:
        return self.early_losses(step) | super().losses(step)

    def maps(self, outputs: Outputs, probabilities: Tensor) -> list[Tensor]:
        depth = outputs["inverse_depth"]
        return [head * resized(depth, head) for head in super().maps(outputs, probabilities)]


def reverse_huber(errors: Tensor) -> Tensor:
    """berHu: linear up to a fifth of the largest error, and quadratic past it."""
    sizes = errors.abs()
    knee = (0.2 * sizes.detach().max()).clamp(min=1e-12)
    return torch.where(sizes <= knee, sizes, (sizes.square() + knee.square()) / (2 * knee))
