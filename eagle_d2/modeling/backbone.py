"""Any timm model as a Detectron2 backbone."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Self

import timm
import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn
from torch.nn import functional as F

from eagle_d2.errors import InputError

from .amplitude import SWAPPING, AmplitudeTransforms
from .feature_cache import FeatureCache
from .frozen_kernels import frozen_kernels
from .precision import autocast_dtype
from .pretrained import fetching_weights, resized_to_fit

LEVELS = ("res2", "res3", "res4", "res5")

# Transformers that are built for one input size, unless told otherwise.
_FREE_INPUT_SIZE = {
    "vision_transformer": {"dynamic_img_size": True},
    "deit": {"dynamic_img_size": True},
    "eva": {"dynamic_img_size": True},
    "swin_transformer": {"strict_img_size": False},
    "swin_transformer_v2": {"strict_img_size": False},
}


@BACKBONE_REGISTRY.register()
class TimmStages(Backbone):
    """The maps of MODEL.TIMM.STAGES, finest first. A plain transformer's blocks make one map.

    It takes RGB from 0 to 255 at any size, and normalises it as the timm model was trained.
    Images are resized, not padded, to a size that the model takes and divides evenly. So every
    map covers exactly the image, and nothing downstream has to track padding.
    """

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec | None = None) -> None:
        super().__init__()
        options = cfg.MODEL.TIMM
        if not timm.is_model(options.NAME):
            raise InputError(f"MODEL.TIMM.NAME: timm has no model {options.NAME!r}.")
        self.model = _create_model(options)
        layout = (options.NAME, tuple(options.STAGES), cfg.MODEL.BACKBONE.NAME)
        self.cache = FeatureCache(
            (*layout, options.OUTPUT_STRIDE) if options.OUTPUT_STRIDE else layout
        )
        self._fixed_size = None
        if self.model.pretrained_cfg.get("fixed_input_size") and not _free_size_options(
            options.NAME
        ):
            self._fixed_size = tuple(self.model.pretrained_cfg["input_size"][1:])
        self.frozen: bool = options.FROZEN
        self.frozen_statistics: bool = options.FROZEN_BATCH_NORM
        self.model.requires_grad_(not self.frozen)
        for name in ("mean", "std"):
            values = 255 * torch.tensor(self.model.pretrained_cfg[name]).view(3, 1, 1)
            self.register_buffer(f"pixel_{name}", values, persistent=False)

        channels, strides = self.model.feature_info.channels(), self.model.feature_info.reduction()
        self._channels_last = str(getattr(self.model, "output_fmt", "")).endswith("NHWC")
        self._plain = len(set(strides)) == 1 and not options.OUTPUT_STRIDE
        if self._plain:
            channels, strides = [sum(channels)], strides[:1]
        self._describe([f"stage{index}" for index in range(len(strides))], channels, strides)
        if self.frozen_statistics:
            _freeze_batch_norms(self.model)
        self._stride = max(strides)
        self.ast = None
        if cfg.MODEL.AST.SIM_LAYER or cfg.MODEL.AST.NORM_LAYER:
            self.ast = AmplitudeTransforms(cfg, self.model, self._compute)
        self.train()

    def _describe(self, names: Sequence[str], channels: list[int], strides: list[float]) -> None:
        self._out_features = list(names)
        self._out_feature_channels = dict(zip(names, channels, strict=True))
        self._out_feature_strides = dict(zip(names, map(round, strides), strict=True))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen:
            self.model.eval()
        for module in self.model.modules():
            if self.frozen_statistics and isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.pixel_mean) / self.pixel_std

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._out_features, self._maps(images), strict=True))

    def _maps(self, images: Tensor) -> list[Tensor]:
        if SWAPPING.value:
            # The second pair of each four repeats the first, until AST-Sim swaps their styles.
            maps = self._compute(images.unflatten(0, (-1, 4))[:, :2].flatten(0, 1))
            return [level if len(level) == len(images) else _repeated(level) for level in maps]
        if self.frozen and self.ast is None:
            return self.cache.maps(images, self._compute, self.model)
        return self._compute(images)

    def _compute(self, images: Tensor) -> list[Tensor]:
        images = self.normalise(images).contiguous(memory_format=torch.channels_last)
        images = resized_to_fit(images, self._stride, self._fixed_size)
        dtype = autocast_dtype(images.device)
        fixed = self.frozen and self._plain and not images.requires_grad
        with frozen_kernels(images.device) if fixed else nullcontext():
            maps = self.model(images)
        if self._channels_last:
            maps = [level.permute(0, 3, 1, 2) for level in maps]
        if self._plain:
            tokens = [F.layer_norm(block.permute(0, 2, 3, 1), block.shape[1:2]) for block in maps]
            return [torch.cat(tokens, -1).to(dtype).permute(0, 3, 1, 2)]
        return maps


@BACKBONE_REGISTRY.register()
class TimmBackbone(TimmStages):
    """Four levels, `res2` to `res5`. A plain transformer gets a learned pyramid."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec | None = None) -> None:
        super().__init__(cfg)
        channels = list(self._out_feature_channels.values())
        strides: list[float] = list(self._out_feature_strides.values())
        self.pyramid = None
        if self._plain:
            self.pyramid = _TokenPyramid(channels[0], cfg.MODEL.TIMM.PYRAMID_CHANNELS)
            channels = [cfg.MODEL.TIMM.PYRAMID_CHANNELS] * len(LEVELS)
            strides = [strides[0] * factor for factor in (0.25, 0.5, 1, 2)]
        if len(strides) != len(LEVELS):
            raise InputError("MODEL.TIMM.STAGES: TimmBackbone needs four stages of this model.")
        self._describe(LEVELS, channels, strides)

    def _maps(self, images: Tensor) -> list[Tensor]:
        maps = super()._maps(images)
        return maps if self.pyramid is None else self.pyramid(*maps)


class _FrozenBatchNorm(nn.BatchNorm2d):
    """A fixed affine map. Unlike batch norm, it need not keep its input for the backward pass."""

    def forward(self, features: Tensor) -> Tensor:
        if not features.requires_grad:
            return super().forward(features)
        assert self.running_mean is not None and self.running_var is not None
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        shift = self.bias - self.running_mean * scale
        scale, shift = (part.to(features.dtype)[:, None, None] for part in (scale, shift))
        return (features * scale).add_(shift)


def _freeze_batch_norms(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module) is nn.BatchNorm2d and module.affine:  # timm's subclasses also activate
            frozen = _FrozenBatchNorm(module.num_features, module.eps)
            frozen.load_state_dict(module.state_dict())
            model.set_submodule(name, frozen)
        if isinstance(module, nn.BatchNorm2d):
            model.get_submodule(name).requires_grad_(False)


class _TokenPyramid(nn.Module):
    """Four scales from the last blocks of a plain vision transformer, in the manner of ViTDet."""

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.merge = nn.Linear(in_channels, channels)
        self.upsample = nn.ModuleList(
            nn.Sequential(nn.GELU(), nn.ConvTranspose2d(channels, channels, 2, 2)) for _ in range(2)
        )

    def forward(self, tokens: Tensor) -> list[Tensor]:
        base = self.merge(tokens.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        maps = [base, F.avg_pool2d(base, 2)]
        for upsample in self.upsample:
            finer = F.interpolate(maps[0], scale_factor=2, mode="bilinear") + upsample(maps[0])
            maps.insert(0, finer)
        return maps


def _repeated(pairs: Tensor) -> Tensor:
    return torch.cat([pairs.unflatten(0, (-1, 2))] * 2, 1).flatten(0, 1)


def _free_size_options(name: str) -> dict[str, Any]:
    for family, options in _FREE_INPUT_SIZE.items():
        if timm.models.is_model_in_modules(name, [family]):
            return dict(options)
    return {}


def _create_model(settings: CfgNode) -> Any:
    name, weights, stages = settings.NAME, settings.WEIGHTS, tuple(settings.STAGES)
    options = _free_size_options(name)
    if settings.OUTPUT_STRIDE:
        options["output_stride"] = settings.OUTPUT_STRIDE
    if weights not in ("pretrained", "random"):
        options["pretrained_cfg_overlay"] = {"file": weights}
    try:
        with fetching_weights(f"timm/{name}", "MODEL.TIMM.WEIGHTS"):
            model: Any = timm.create_model(
                name, weights != "random", features_only=True, out_indices=stages, **options
            )
    except (AssertionError, IndexError, TypeError) as error:
        raise InputError(
            f"MODEL.TIMM: {name} lacks one of the stages {list(stages)}, or does not take that "
            f"OUTPUT_STRIDE ({error})."
        ) from error
    return model.to(memory_format=torch.channels_last)
