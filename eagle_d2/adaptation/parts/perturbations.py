"""Changes to a batch of crops (B, 3, H, W) uint8 that a student must see through."""

import torch
from torch import Tensor
from torchvision.transforms import v2

from eagle_d2.classes import IGNORE
from eagle_d2.data.augmentation import PADDING_COLOUR


def distort_colours(images: Tensor, strength: float = 0.2, grey_share: float = 0) -> Tensor:
    """DACS's colour jitter and blur, drawn for each image."""
    distort = v2.Compose(
        [
            v2.RandomApply([v2.ColorJitter(strength, strength, strength, min(strength, 0.2))], 0.8),
            v2.RandomGrayscale(grey_share),
            v2.RandomApply([v2.GaussianBlur(7, (0.15, 1.15))], 0.5),
        ]
    )
    return torch.stack([distort(image) for image in images])


def class_mix_masks(labels: Tensor) -> Tensor:
    """(B, H, W) bool: in each image, the pixels of a random half of its classes, rounded up."""
    masks = []
    for label in labels:
        present = torch.bincount(label.flatten(), minlength=IGNORE + 1)[:IGNORE].nonzero()[:, 0]
        chosen = present[torch.randperm(len(present))[: (len(present) + 1) // 2]]
        masks.append(torch.isin(label, chosen.to(label.dtype)))
    return torch.stack(masks)


def mask_blocks(images: Tensor, block: int, share: float) -> Tensor:
    """Each block takes, with probability `share`, the colour that backbones map to zero."""
    count, _, height, width = images.shape
    cells = torch.rand(count, 1, -(-height // block), -(-width // block), device=images.device)
    masked = (cells < share).repeat_interleave(block, 2).repeat_interleave(block, 3)
    blank = images.new_tensor(PADDING_COLOUR)[:, None, None]
    return torch.where(masked[..., :height, :width], blank, images)
