"""Frozen CLIP names the unlabelled pixels of source crops, after MaskCLIP+ (Zhou et al. 2022).

It teaches classes of which only the names are known. It cannot tell their pixels from any others
that have no label.
"""

import torch
from detectron2.config import CfgNode
from torch import Tensor

from eagle_d2.classes import IGNORE
from eagle_d2.data import trained_classes
from eagle_d2.data.augmentation import PADDING_COLOUR
from eagle_d2.errors import InputError
from eagle_d2.networks import ViewPrompts
from eagle_d2.networks.pixel_losses import resized
from eagle_d2.networks.zero_shot_clip import zero_shot_logits
from eagle_d2.runtime.assembly import build_wording
from eagle_d2.runtime.settings import flatten

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step


@ADAPTATION_REGISTRY.register()
class ClipNaming(AdaptationMethod):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        if not (cfg.DATASETS.UNSEEN and cfg.DATASETS.UNSEEN_NAMES_KNOWN):
            raise InputError("ClipNaming needs DATASETS.UNSEEN, and UNSEEN_NAMES_KNOWN True.")
        self.threshold: float = cfg.ADAPTATION.CLIP_NAMING.THRESHOLD
        names = trained_classes(cfg).names
        self.prompts = ViewPrompts(build_wording(flatten(cfg)), names)
        self.unseen = trained_classes(cfg).indices_of(cfg.DATASETS.UNSEEN)

    def reads_target(self, progress: float) -> bool:
        return False

    def revise(self, step: Step) -> None:
        source = step.source
        with step.model.autocast():
            patches = self.prompts.clip.embed_patches(source.images, cached=step.source_recurs)
        logits = zero_shot_logits(self.prompts, patches, step.model.source_view)
        probabilities = resized(logits.softmax(1)[:, self.unseen], source.images)
        confidence, choice = probabilities.max(1)
        padding = (source.images == source.images.new_tensor(PADDING_COLOUR)[:, None, None]).all(1)
        named = (source.labels == IGNORE) & ~padding & (confidence >= self.threshold)
        labels = torch.where(named, source.labels.new_tensor(self.unseen)[choice], source.labels)
        step.labelled, self._named = source._replace(labels=labels), named.float().mean()

    def losses(self, step: Step) -> dict[str, Tensor]:
        return {"pseudo/named": self._named}
