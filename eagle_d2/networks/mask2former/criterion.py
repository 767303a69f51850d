"""Hungarian matching and the mask losses, for all decoder layers at once."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import IGNORE
from eagle_d2.distributed import mean_over_processes

from ..pixel_losses import check_labels
from ..precision import autocast
from .masks import mask_logits

_NO_OBJECT_WEIGHT = 0.1
_CANDIDATES_PER_POINT = 3
_FOCAL_ALPHA = 0.25


@dataclass(frozen=True)
class MaskCriterion:
    """Each class present in an image is one target mask. Ignored pixels count for nothing.

    The masks of an image draw their random points together, which leaves each mask's own
    distribution of points as it is in Mask2Former.
    """

    class_weight: float = 2
    mask_weight: float = 5
    dice_weight: float = 5
    points: int = 12544
    uncertain_share: float = 0.75
    focal: bool = False

    def __call__(
        self, class_logits: Tensor, mask_embeddings: Tensor, mask_features: Tensor, labels: Tensor
    ) -> dict[str, Tensor]:
        """Each loss is summed over the L predictions. See `EAGLE.decode` for shapes."""
        check_labels(labels, class_logits.shape[-1] - 1)
        with autocast(labels.device):
            log_probabilities = class_logits.float().log_softmax(-1)
            no_object = class_logits.shape[-1] - 1
            matches = self.match(log_probabilities, mask_embeddings, mask_features, labels)

            query_classes = torch.full(class_logits.shape[:-1], no_object, device=labels.device)
            mask_loss = dice_loss = log_probabilities.new_zeros(())
            for image, (embeddings, features, (classes, queries)) in enumerate(
                zip(mask_embeddings, mask_features, matches, strict=True)
            ):
                query_classes[image].scatter_(1, queries, classes.expand_as(queries))
                matched = embeddings.take_along_dim(queries[..., None], 1).flatten(0, 1)
                logits = mask_logits(matched[None], features[None])[0].float()
                pointwise, dice = self._mask_losses(logits, labels[image], classes)
                mask_loss, dice_loss = mask_loss + pointwise, dice_loss + dice

            weights = torch.where(query_classes == no_object, _NO_OBJECT_WEIGHT, 1.0)
            errors = -log_probabilities.take_along_dim(query_classes[..., None], -1)[..., 0]
            mask_count = weights.new_full((), sum(len(classes) for classes, _ in matches))
            # Means over processes, so that DDP's average is the loss of the whole batch.
            mask_count, weight_sum = mean_over_processes(
                torch.stack([mask_count, weights[:, 0].sum()])
            )
            mask_count = mask_count.masked_fill(mask_count == 0, 1)
            return {
                "loss_class": self.class_weight * (weights * errors).sum() / weight_sum,
                "loss_mask": self.mask_weight * mask_loss / mask_count,
                "loss_dice": self.dice_weight * dice_loss / mask_count,
            }

    @torch.no_grad()
    def match(
        self, log_probabilities: Tensor, embeddings: Tensor, features: Tensor, labels: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """For each image, its classes (K,) and the query that each layer gives to them (L, K)."""
        from scipy.optimize import linear_sum_assignment  # slow to load, and only for training

        class_count = log_probabilities.shape[-1] - 1
        mask_costs = [
            self._mask_costs(*image, class_count)
            for image in zip(embeddings, features, labels, strict=True)
        ]
        costs = torch.stack(mask_costs) - self.class_weight * log_probabilities[..., :-1].exp()
        present = labels.new_zeros(len(labels), IGNORE + 1, dtype=torch.bool)
        present.scatter_(1, labels.flatten(1).long(), True)

        # SciPy solves on the host: the one wait for the device in a forward pass. A cost that is
        # not finite is let through, so that the trainer can name the loss that it spoils.
        host_costs = costs.nan_to_num(0, 0, 0).cpu().numpy()
        matches = []
        for image_costs, image_present in zip(host_costs, present.cpu().numpy(), strict=True):
            classes = np.flatnonzero(image_present[:class_count])
            queries = [linear_sum_assignment(layer.T[classes])[1] for layer in image_costs]
            indices = torch.from_numpy(np.stack([classes, *queries])).to(labels.device)
            matches.append((indices[0], indices[1:]))
        return matches

    def _mask_costs(
        self, embeddings: Tensor, features: Tensor, labels: Tensor, class_count: int
    ) -> Tensor:
        """(L, Q, C) for one image."""
        points = random_points(self.points, labels.device)
        targets, valid = _sample_labels(
            labels, torch.arange(class_count, device=labels.device), points
        )
        # A mask is linear in the features, so the masks need to exist only at the points.
        sampled = _sample(features.permute(2, 0, 1).float(), points).to(features.dtype)
        # Sums over points, against each class's target and against all valid points.
        columns = torch.cat([targets, valid[None]]).T
        sizes = columns.sum(0)
        costs = []
        for layer in embeddings:
            logits = (layer.to(sampled.dtype) @ sampled).float()
            probabilities = logits.sigmoid()
            if_outside, change_if_inside = self._pointwise_loss(logits, probabilities)
            pointwise = (if_outside @ valid)[:, None] + change_if_inside @ columns[:, :-1]
            overlaps = probabilities @ columns
            dice = _dice(overlaps[:, :-1], overlaps[:, -1:], sizes[:-1])
            costs.append(
                self.mask_weight * pointwise / sizes[-1].clamp_min(1) + self.dice_weight * dice
            )
        return torch.stack(costs)

    def _mask_losses(
        self, logits: Tensor, labels: Tensor, classes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The pointwise and Dice losses of one image's matched masks (L x K, h, w), summed."""
        if not len(classes):
            return logits.sum(), logits.sum()  # zero, but the mask head still gets its gradient
        uncertain_count = int(self.uncertain_share * self.points)
        candidate_count = _CANDIDATES_PER_POINT * self.points if uncertain_count else 0
        points = random_points(candidate_count + self.points - uncertain_count, labels.device)
        targets, valid = _sample_labels(labels, classes, points)
        with torch.no_grad():
            candidates = _sample(logits, points[:candidate_count]).abs_()
            candidates.masked_fill_(valid[:candidate_count] == 0, torch.inf)
            uncertain = candidates.topk(uncertain_count, largest=False, sorted=False).indices
            uniform = torch.arange(candidate_count, len(points), device=labels.device)
            chosen = torch.cat([uncertain, uniform.expand(len(logits), -1)], 1)  # (L x K, P)
        grid = points.index_select(0, chosen.flatten()).view(len(logits), 1, -1, 2)
        logits = F.grid_sample(logits[:, None], grid, align_corners=False).flatten(1)
        targets = targets.repeat(len(logits) // len(classes), 1).gather(1, chosen)
        valid = valid.expand(len(logits), -1).gather(1, chosen)

        probabilities = logits.sigmoid()
        if_outside, change_if_inside = self._pointwise_loss(logits, probabilities)
        pointwise = (if_outside * valid + change_if_inside * targets).sum(1)
        dice = _dice(
            (probabilities * targets).sum(1), (probabilities * valid).sum(1), targets.sum(1)
        )
        return (pointwise / valid.sum(1).clamp_min(1)).sum(), dice.sum()

    def _pointwise_loss(self, logits: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """The loss at points outside the target, and what to add to it at points inside."""
        if_outside = F.softplus(logits)
        if not self.focal:
            return if_outside, -logits
        if_inside = _FOCAL_ALPHA * (1 - probabilities).square() * (if_outside - logits)
        if_outside = (1 - _FOCAL_ALPHA) * probabilities.square() * if_outside
        return if_outside, if_inside - if_outside


def random_points(count: int, device: torch.device) -> Tensor:
    """(P, 2) uniform x and y, from -1 to 1 across the image."""
    return 2 * torch.rand(count, 2, device=device) - 1


def _sample(maps: Tensor, points: Tensor) -> Tensor:
    """Maps (K, H, W) at points (P, 2), bilinearly: (K, P)."""
    return F.grid_sample(maps[None], points[None, None], align_corners=False)[0, :, 0]


def _sample_labels(labels: Tensor, classes: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """How much each point belongs to each class (K, P), and how much it is not ignored (P,)."""
    masks = torch.cat([labels == classes.to(labels.dtype)[:, None, None], labels[None] == IGNORE])
    sampled = _sample(masks.float(), points)
    ignored = sampled[-1]
    return sampled[:-1], (1 - ignored).masked_fill_(ignored > 0.999, 0)


def _dice(overlap: Tensor, predicted_size: Tensor, target_size: Tensor) -> Tensor:
    return 1 - (2 * overlap + 1) / (predicted_size + target_size + 1)
