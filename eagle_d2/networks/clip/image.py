"""CLIP's image encoders, ViT and ResNet, at any size. Images are (B, 3, H, W) from 0 to 255."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..pretrained import resized_to_fit
from .blocks import attend, run_block


class ImageEncoding(NamedTuple):
    maps: list[Tensor]  # a ResNet's four stages, or four blocks of a ViT
    whole: Tensor  # (B, width)
    dense: Tensor  # (B, width, h, w)


def is_vit(visual: Any) -> bool:
    return hasattr(visual, "transformer")


def encode_image(visual: Any, images: Tensor, drop_path: float = 0) -> ImageEncoding:
    if is_vit(visual):
        tokens, grid = _vit_tokens(visual, images)
        blocks, every = visual.transformer.resblocks, []
        for index, block in enumerate(blocks):
            tokens = run_block(block, tokens, drop=drop_path * index / max(len(blocks) - 1, 1))
            every.append(tokens)
        # Blocks 4, 6, 8 and 12 of twelve.
        maps = [_to_map(every[len(every) * part // 12 - 1], grid) for part in (4, 6, 8, 12)]
        embedded = visual.ln_post(tokens) @ visual.proj
    else:
        maps, pool = _resnet_stages(visual, images), visual.attnpool
        grid, cells = (maps[-1].shape[2], maps[-1].shape[3]), maps[-1].flatten(2).mT
        tokens = torch.cat([cells.mean(1, keepdim=True), cells], 1)
        tokens = tokens + _positions(pool.positional_embedding, grid)
        query, key, value = (
            project(tokens).unflatten(-1, (pool.num_heads, -1)).transpose(1, 2)
            for project in (pool.q_proj, pool.k_proj, pool.v_proj)
        )
        attended = F.scaled_dot_product_attention(query, key, value)
        embedded = pool.c_proj(attended.transpose(1, 2).flatten(2))
    return ImageEncoding(maps, embedded[:, 0], _to_map(embedded, grid))


def patch_embeddings(visual: Any, images: Tensor) -> Tensor:
    """(B, width, h, w) that name each patch untrained: ClearCLIP, or a ResNet's MaskCLIP."""
    if not is_vit(visual):
        cells = _resnet_stages(visual, images)[-1].permute(0, 2, 3, 1)
        return visual.attnpool.c_proj(visual.attnpool.v_proj(cells)).permute(0, 3, 1, 2)
    tokens, grid = _vit_tokens(visual, images)
    *earlier, last = visual.transformer.resblocks
    for block in earlier:
        tokens = run_block(block, tokens)
    return _to_map(
        visual.ln_post(attend(last, tokens, by_queries=True).float()) @ visual.proj, grid
    )


def _prepared(visual: Any, images: Tensor, stride: int) -> Tensor:
    mean, deviation = 255 * torch.tensor(
        [visual.image_mean, visual.image_std], device=images.device
    )
    images = (images - mean[:, None, None]) / deviation[:, None, None]
    return resized_to_fit(images, stride).contiguous(memory_format=torch.channels_last)


def _vit_tokens(visual: Any, images: Tensor) -> tuple[Tensor, tuple[int, int]]:
    patches = visual.conv1(_prepared(visual, images, visual.patch_size[0]))
    grid = (patches.shape[2], patches.shape[3])
    first = visual.class_embedding.expand(len(images), 1, -1)
    tokens = torch.cat([first, patches.flatten(2).mT.float()], 1)
    return visual.ln_pre(tokens + _positions(visual.positional_embedding, grid)), grid


def _resnet_stages(visual: Any, images: Tensor) -> list[Tensor]:
    maps = [visual.stem(_prepared(visual, images, 32))]
    for stage in (visual.layer1, visual.layer2, visual.layer3, visual.layer4):
        maps.append(stage(maps[-1]))
    return maps[1:]


def _positions(table: Tensor, grid: tuple[int, int]) -> Tensor:
    square = table[1:].T.unflatten(1, (math.isqrt(len(table)), -1))
    resized = F.interpolate(square[None], grid, mode="bilinear")
    return torch.cat([table[:1], resized[0].flatten(1).T])


def _to_map(tokens: Tensor, grid: tuple[int, int]) -> Tensor:
    return tokens[:, 1:].unflatten(1, grid).permute(0, 3, 1, 2)
