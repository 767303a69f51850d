"""A quick backbone that holds at other sites.

A frozen DINOv2-S sees a shrunken image and says what is there. The first layers of a ResNet-18
see the whole image, and find edges and small objects. Both are written out here, as importing timm
takes longer than segmenting ten frames. It is imported only to fetch their published weights.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from eagle_d2.errors import InputError

from ..eight_bits import rounded_to_bytes
from ..frozen_kernels import frozen_kernels
from ..precision import autocast_dtype
from ..pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, fetching_weights, resized_to_fit
from .amplitude import Styles
from .backbone import Backbone

TRANSFORMER, RESNET = "vit_small_patch14_reg4_dinov2.lvd142m", "resnet18.a1_in1k"
_WIDTH, _HEADS, _DEPTH, _PATCH, _TRAINED_GRID, _EXTRA_TOKENS = 384, 6, 12, 14, 37, 5
_READ_BLOCKS = (5, 8, 11)
_STRIDE = 32  # pixels of the image for each token


class TwoPaths(Backbone):
    """Maps at the strides 8, 16 and 32. `weights` is "pretrained" or "random"."""

    def __init__(self, *, weights: str = "pretrained") -> None:
        super().__init__(IMAGENET_MEAN, IMAGENET_DEVIATION)
        if weights not in ("pretrained", "random"):
            raise InputError(
                f"MODEL.TIMM.WEIGHTS: TwoPaths starts from two models, {TRANSFORMER} and {RESNET}, "
                "so no one file can stand for them. Copy Hugging Face's cache here instead."
            )
        self.model = nn.ModuleDict({"gist": _Transformer(), "local": _ResNetStart()})
        if weights == "pretrained":
            self.model.gist.take(_published(TRANSFORMER))
            self.model.local.take(_published(RESNET))
        self.model.gist.requires_grad_(False)
        self.model.local.stem.requires_grad_(False)
        self.model.local.to(memory_format=torch.channels_last)
        channels = (128, 256, _WIDTH * len(_READ_BLOCKS))
        self.describe(("stage0", "stage1", "stage2"), channels, (8, 16, _STRIDE))

    def maps(self, images: Tensor, cached: bool, styles: Styles) -> list[Tensor]:
        images = self.normalise(images).contiguous(memory_format=torch.channels_last)
        images = resized_to_fit(images, _STRIDE)
        size = [length // _STRIDE * _PATCH for length in images.shape[-2:]]
        shrunk = F.interpolate(images.detach(), size, mode="bilinear", antialias=True)
        with frozen_kernels(images.device):
            gist = self.model.gist(shrunk)
        return [*self.model.local(images), gist.to(autocast_dtype(images.device))]


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(_WIDTH, 1e-6), nn.LayerNorm(_WIDTH, 1e-6)
        self.qkv, self.proj = nn.Linear(_WIDTH, 3 * _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.fc1, self.fc2 = nn.Linear(_WIDTH, 4 * _WIDTH), nn.Linear(4 * _WIDTH, _WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.qkv(self.norm1(tokens)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        heard = F.scaled_dot_product_attention(*heads.unbind()).transpose(1, 2).flatten(2)
        tokens = tokens + self.proj(heard)
        return tokens + self.fc2(F.gelu(self.fc1(self.norm2(tokens))))

    @torch.no_grad()
    def take(self, block: Any) -> None:
        """Its layer scales go into the layers before them."""
        self.norm1.load_state_dict(block.norm1.state_dict())
        self.norm2.load_state_dict(block.norm2.state_dict())
        for own, published, scale in (
            (self.qkv, block.attn.qkv, torch.ones(1)),
            (self.proj, block.attn.proj, block.ls1.gamma),
            (self.fc1, block.mlp.fc1, torch.ones(1)),
            (self.fc2, block.mlp.fc2, block.ls2.gamma),
        ):
            own.weight.copy_(rounded_to_bytes(published.weight * scale[:, None]))
            own.bias.copy_(published.bias * scale)


class _Transformer(nn.Module):
    """Its matrices are rounded before anything trains on it, so a small file holds them exactly."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, _WIDTH, _PATCH, _PATCH)
        self.positions = nn.Parameter(torch.zeros(1, _TRAINED_GRID, _TRAINED_GRID, _WIDTH))
        self.extra_tokens = nn.Parameter(torch.zeros(1, _EXTRA_TOKENS, _WIDTH))
        self.blocks = nn.ModuleList(_Block() for _ in range(_DEPTH))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images)
        grid = patches.shape[-2:]
        positions = self.positions.permute(0, 3, 1, 2)
        patches = patches + F.interpolate(positions, grid, mode="bicubic", antialias=True)
        extra = self.extra_tokens.expand(images.shape[0], -1, -1)
        tokens, read = torch.cat([extra, patches.flatten(2).mT], 1), []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in _READ_BLOCKS:
                read.append(F.layer_norm(tokens[:, _EXTRA_TOKENS:], (_WIDTH,)))
        return torch.cat(read, -1).unflatten(1, grid).permute(0, 3, 1, 2)

    @torch.no_grad()
    def take(self, published: Any) -> None:
        self.patches.load_state_dict(published.patch_embed.proj.state_dict())
        self.positions.copy_(published.pos_embed.view_as(self.positions))
        self.extra_tokens.copy_(torch.cat([published.cls_token, published.reg_token], 1))
        for own, block in zip(self.blocks, published.blocks, strict=True):
            assert isinstance(own, _Block)
            own.take(block)


class _Residual(nn.Module):
    """ResNet's basic block, under timm's names. One that widens also halves the map."""

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        stride = channels // in_channels
        self.conv1 = nn.Conv2d(in_channels, channels, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(channels, channels, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(channels), nn.BatchNorm2d(channels)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(in_channels, channels, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(channels))

    def forward(self, maps: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        return (change + self.downsample(maps)).relu_()


class _Stem(nn.Module):
    """Up to the first block's end. It is frozen, so its batch norms go into its convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 64, 7, 2, 3)
        self.conv1, self.conv2 = nn.Conv2d(64, 64, 3, 1, 1), nn.Conv2d(64, 64, 3, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        maps = F.max_pool2d(self.first(images), 3, 2, 1).relu_()
        return self.conv2(self.conv1(maps).relu_()).add_(maps).relu_()


class _ResNetStart(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = _Stem()
        self.layer2 = nn.Sequential(_Residual(64, 128), _Residual(128, 128))
        self.layer3 = _Residual(128, 256)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.layer2(self.stem(images))
        return fine, self.layer3(fine)

    def take(self, published: Any) -> None:
        block = published.layer1[0]
        for own, convolution, norm in (
            (self.stem.first, published.conv1, published.bn1),
            (self.stem.conv1, block.conv1, block.bn1),
            (self.stem.conv2, block.conv2, block.bn2),
        ):
            own.load_state_dict(fuse_conv_bn_eval(convolution, norm).state_dict())
        self.layer2.load_state_dict(published.layer2.state_dict())
        self.layer3.load_state_dict(published.layer3[0].state_dict())


def _published(name: str) -> nn.Module:
    import timm

    with fetching_weights(f"timm/{name}"):
        return timm.create_model(name, pretrained=True).eval()
