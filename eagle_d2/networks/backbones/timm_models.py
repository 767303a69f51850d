"""Any timm model as a backbone."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eagle_d2.errors import InputError

from ..feature_cache import FeatureCache
from ..frozen_kernels import frozen_kernels
from ..precision import autocast_dtype
from ..pretrained import fetching_weights, resized_to_fit
from .amplitude import AmplitudeOptions, AmplitudeTransforms, Styles
from .backbone import LEVELS, Backbone

# Transformers that are built for one input size, unless told otherwise.
_FREE_INPUT_SIZE = {
    "vision_transformer": {"dynamic_img_size": True},
    "deit": {"dynamic_img_size": True},
    "eva": {"dynamic_img_size": True},
    "swin_transformer": {"strict_img_size": False},
    "swin_transformer_v2": {"strict_img_size": False},
}


class TimmStages(Backbone):
    """The maps of the model's `stages`, finest first. A plain transformer's blocks make one map.

    `weights` is "pretrained", a file, or "random".
    """

    def __init__(
        self,
        *,
        name: str,
        weights: str = "pretrained",
        stages: Sequence[int] = (-4, -3, -2, -1),
        output_stride: int = 0,
        frozen: bool = False,
        frozen_batch_norm: bool = True,
        ast: AmplitudeOptions | None = None,
    ) -> None:
        model = _create_model(name, weights, tuple(stages), output_stride)
        published = model.pretrained_cfg
        super().__init__(published["mean"], published["std"])
        self.model = model.requires_grad_(not frozen)
        self.cache = FeatureCache((name, tuple(stages), output_stride))
        if published.get("fixed_input_size") and not _free_size_options(name):
            self.fixed_size = tuple(published["input_size"][1:])
        self.frozen, self.frozen_statistics = frozen, frozen_batch_norm

        channels, strides = model.feature_info.channels(), model.feature_info.reduction()
        self._channels_last = str(getattr(model, "output_fmt", "")).endswith("NHWC")
        self._plain = len(set(strides)) == 1 and not output_stride
        if self._plain:
            self.block_channels = channels[-1]
            channels, strides = [sum(channels)], strides[:1]
        self.describe([f"stage{index}" for index in range(len(strides))], channels, strides)
        if frozen_batch_norm:
            _freeze_batch_norms(model)
        self._stride = max(strides)
        if ast is not None:
            self.ast = AmplitudeTransforms(ast, model, self._compute)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen:
            self.model.eval()
        for module in self.model.modules():
            if self.frozen_statistics and isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def maps(self, images: Tensor, cached: bool, styles: Styles) -> list[Tensor]:
        if self.ast is None:
            if cached and self.frozen:
                return self.cache.maps(images, self._compute, self.model)
            return self._compute(images)
        with self.ast.applied(self.model, styles):
            if not styles.swap:
                return self._compute(images)
            # The second pair of each four repeats the first, until AST-Sim swaps their styles.
            maps = self._compute(images.unflatten(0, (-1, 4))[:, :2].flatten(0, 1))
        return [level if len(level) == len(images) else _repeated(level) for level in maps]

    def _compute(self, images: Tensor) -> list[Tensor]:
        images = self.normalise(images).contiguous(memory_format=torch.channels_last)
        images = resized_to_fit(images, self._stride, self.fixed_size)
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


class TimmBackbone(TimmStages):
    """Four levels, `res2` to `res5`. A plain transformer gets a learned pyramid."""

    def __init__(self, *, pyramid_channels: int = 256, **others: Any) -> None:
        super().__init__(**others)
        channels = [level.channels for level in self.levels.values()]
        strides: list[float] = [level.stride for level in self.levels.values()]
        self.learns_levels = self._plain
        self.pyramid = None
        if self._plain:
            self.pyramid = _TokenPyramid(channels[0], pyramid_channels)
            channels = [pyramid_channels] * len(LEVELS)
            strides = [strides[0] * factor for factor in (0.25, 0.5, 1, 2)]
        if len(strides) != len(LEVELS):
            raise InputError("MODEL.TIMM.STAGES: TimmBackbone needs four stages of this model.")
        self.describe(LEVELS, channels, strides)

    def maps(self, images: Tensor, cached: bool, styles: Styles) -> list[Tensor]:
        maps = super().maps(images, cached, styles)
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
    import timm

    for family, options in _FREE_INPUT_SIZE.items():
        if timm.models.is_model_in_modules(name, [family]):
            return dict(options)
    return {}


def _create_model(name: str, weights: str, stages: tuple[int, ...], output_stride: int) -> Any:
    import timm  # here, as it is slow to import and not every model needs it

    if not timm.is_model(name):
        raise InputError(f"MODEL.TIMM.NAME: timm has no model {name!r}.")
    options = _free_size_options(name)
    if output_stride:
        options["output_stride"] = output_stride
    if weights not in ("pretrained", "random"):
        options["pretrained_cfg_overlay"] = {"file": weights}
    with fetching_weights(f"timm/{name}", "MODEL.TIMM.WEIGHTS"):
        try:
            model: Any = timm.create_model(
                name, weights != "random", features_only=True, out_indices=stages, **options
            )
        except (AssertionError, IndexError, TypeError) as error:
            raise InputError(
                f"MODEL.TIMM: {name} lacks one of the stages {list(stages)}, or does not take "
                f"that OUTPUT_STRIDE ({error})."
            ) from error
    return model.to(memory_format=torch.channels_last)
