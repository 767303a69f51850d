"""FreeSeg (Qin et al. 2023), for semantic segmentation: EAGLE's network with learned prompts.

At test time, frozen CLIP also classifies each mask.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import Vocabulary

from .clip import LOGIT_SCALE
from .eagle import EAGLE
from .mask2former.masks import mask_logits, weigh_masks
from .pixel_losses import one_hot, resized
from .precision import autocast
from .prompts import LearnedPrompts, Wording

# CLIP is not asked about a query that is this sure of being no object.
_LEAST_OBJECTNESS = 0.02


class FreeSeg(EAGLE):
    prompts: LearnedPrompts
    open_vocabulary = True

    def __init__(
        self,
        *,
        wording: Wording,
        task_vectors: int = 8,
        class_vectors: int = 16,
        prompt_stage: float = 0.2,
        prompt_learning_rate: float = 0.002,
        ensemble: float = 0.8,
        tuning_steps: int = 1,
        tuning_entropy: float = 0.5,
        tuning_learning_rate: float = 0.002,
        **others: Any,
    ) -> None:
        self._vector_counts = class_vectors, task_vectors  # the base class builds the prompts
        super().__init__(wording=wording, **others)
        self.prompts.learning_rate = prompt_learning_rate  # type: ignore[assignment]
        self.preparation, self.model_share = prompt_stage, ensemble
        self.tuning_steps, self.tuning_entropy = tuning_steps, tuning_entropy
        self.tuning_learning_rate = tuning_learning_rate

    def build_prompts(self, wording: Wording) -> LearnedPrompts:
        task = "semantic segmentation."
        return LearnedPrompts(wording, self.classes.names, *self._vector_counts, task)

    def preparatory_losses(self, images: Tensor, labels: Tensor, view: str) -> dict[str, Tensor]:
        """The prompts alone learn to classify, through CLIP, one labelled region of each image."""
        text = self.prompts.learning_embeddings(view)
        present = one_hot(labels, len(text)).flatten(2).amax(2)
        labelled = present.any(1)
        if not labelled.any():
            return {"loss_prompt": 0 * text.sum()}
        classes = torch.multinomial(present[labelled], 1)[:, 0]
        masks = labels[labelled] == classes[:, None, None]
        regions = self.prompts.clip.embed_regions(list(images[labelled]), list(masks))
        with autocast(images.device):
            return {"loss_prompt": F.cross_entropy(LOGIT_SCALE * regions @ text.T, classes)}

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        outputs = self.decode(images, self.prompts.class_embeddings(view, self.vocabulary))
        masks = mask_logits(outputs["mask_embeddings"][:, -1], outputs["mask_features"]).float()
        queries = self.classifier.embed(outputs["queries"])
        scores = [self._score(*parts, view) for parts in zip(images, masks, queries, strict=True)]
        return weigh_masks(torch.stack(scores), masks)

    def _score(self, image: Tensor, masks: Tensor, queries: Tensor, view: str) -> Tensor:
        """(Q, C) for one image."""
        seen = torch.tensor([name in self.classes.names for name in self.vocabulary.names])
        seen = seen.to(image.device)
        with autocast(image.device):
            text = self.tuned_text(queries, seen, view)
            logits = LOGIT_SCALE * queries @ self.classifier.with_no_object(text).T
        by_model = logits.softmax(1)[:, :-1]
        by_clip = torch.ones_like(by_model)
        asked = (by_model.sum(1) > _LEAST_OBJECTNESS).nonzero()[:, 0].tolist()
        regions = {query: resized(masks[query][None, None], image)[0, 0] > 0 for query in asked}
        if regions := {query: region for query, region in regions.items() if region.any()}:
            embedded = self.prompts.clip.embed_regions(
                [image] * len(regions), list(regions.values())
            )
            with autocast(image.device):
                by_clip[list(regions)] = (LOGIT_SCALE * embedded @ text.T).softmax(1)
        scores = ensemble(by_model, by_clip, seen, self.model_share)
        return scores * (by_model.sum(1, keepdim=True) > _LEAST_OBJECTNESS)

    def tuned_text(self, queries: Tensor, seen: Tensor, view: str) -> Tensor:
        """The class embeddings, after the class vectors make one image's unseen classes surer."""
        text = self.prompts.class_embeddings(view, self.vocabulary)
        words = zip(self.vocabulary.words, seen.tolist(), strict=True)
        unseen = Vocabulary(tuple(synonyms for synonyms, known in words if not known))
        if len(unseen) < 2 or not self.tuning_steps:
            return text
        limit = self.tuning_entropy * math.log(len(unseen))
        sure = _entropy(queries, text[~seen]) < limit
        if not sure.any():
            return text
        with torch.inference_mode(False), torch.enable_grad():
            kept = queries[sure].detach().clone()
            vectors = self.prompts.class_vectors.weight.detach().clone().requires_grad_()
            optimizer = torch.optim.Adam([vectors], self.tuning_learning_rate)
            for _ in range(self.tuning_steps):
                entropy = _entropy(kept, self.prompts.learning_embeddings(view, unseen, vectors))
                (vectors.grad,) = torch.autograd.grad(entropy.mean(), vectors)
                optimizer.step()
        with torch.no_grad():
            return text.index_put((~seen,), self.prompts.learning_embeddings(view, unseen, vectors))


def ensemble(by_model: Tensor, by_clip: Tensor, seen: Tensor, weight: float) -> Tensor:
    """A geometric mean that gives `weight` to the model for seen classes, and else to CLIP."""
    model_share = torch.where(seen, weight, 1 - weight)
    return by_model**model_share * by_clip ** (1 - model_share)


def _entropy(queries: Tensor, text: Tensor) -> Tensor:
    logs = (LOGIT_SCALE * queries @ text.T).log_softmax(1)
    return -(logs.exp() * logs).sum(1)
