"""Amplitude Spectrum Transformation (Kundu et al. 2022): a feature map's style as a latent code."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eagle_d2.errors import InputError
from eagle_d2.geodesic import principal_basis

from ..precision import autocast

SIMULATE, NORMALISE = "simulate", "normalise"


@dataclass(frozen=True)
class AmplitudeOptions:
    crop_size: tuple[int, ...]  # (height, width) of the images that it trains on
    sim_layer: str = ""
    norm_layer: str = ""
    latent_dim: int = 64
    keep_residual: bool = False
    learning_rate: float = 1e-4


@dataclass(frozen=True)
class Styles:
    """What one forward pass asks of the transforms."""

    # The batch comes in fours: a source and a target crop, and both again in each other's style.
    swap: bool = False
    # Collects the half spectra (B, C, F) that each transform is given, by its name.
    spectra: dict[str, list[Tensor]] | None = None


class Stage(IntEnum):
    BYPASSED = 0
    AUTO_ENCODING = 1
    NORMALISING = 2


def split_spectrum(features: Tensor) -> tuple[Tensor, Tensor]:
    """The complex half spectrum of (B, C, H, W), and its amplitude as vectors (B, C, F).

    The other half of a real map's spectrum mirrors this one, so F is H (W // 2 + 1).
    """
    spectrum = torch.fft.rfft2(
        features.to(torch.float32, memory_format=torch.contiguous_format), norm="ortho"
    )
    return spectrum, _Amplitude.apply(spectrum).flatten(2)


def with_amplitude(spectrum: Tensor, old: Tensor, new: Tensor, width: int) -> Tensor:
    """The real maps that have the spectrum's phase and the `new` amplitude."""
    gain = (new / old).unflatten(-1, spectrum.shape[-2:])
    return torch.fft.irfft2(spectrum * gain, (spectrum.shape[-2], width), norm="ortho")


class _Amplitude(torch.autograd.Function):
    """√(|X|² + ε), whose gradient is finite at zero. Autograd's own takes several times as long."""

    @staticmethod
    def forward(ctx: Any, spectrum: Tensor) -> Tensor:
        amplitude = (spectrum * spectrum.conj()).real.add(1e-8).sqrt_()
        ctx.save_for_backward(spectrum, amplitude)
        return amplitude

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        spectrum, amplitude = ctx.saved_tensors
        return spectrum * (gradient / amplitude)


class AmplitudeAutoEncoder(nn.Module):
    """For the maps of one layer, of `shape` (C, H, W). All channels share its weights."""

    def __init__(self, shape: torch.Size, latent: int) -> None:
        super().__init__()
        channels, height, width = shape
        self.size = (height, width)
        length = height * (width // 2 + 1)
        self.encoder = nn.Linear(length, min(latent, length))
        self.decoder = nn.Linear(min(latent, length), length)
        self.prototype: Tensor
        self.register_buffer("prototype", torch.zeros(channels, min(latent, length)))

    @torch.no_grad()
    def start_from(self, amplitudes: Tensor) -> None:
        """Their principal directions, which minimise the loss on them."""
        rows = amplitudes.flatten(0, -2)
        basis = principal_basis(rows, self.encoder.out_features)
        basis = F.pad(basis, (0, self.encoder.out_features - basis.shape[1]))
        self.encoder.weight.copy_(basis.T)
        self.encoder.bias.copy_(-rows.mean(0) @ basis)
        self.decoder.weight.copy_(basis)
        self.decoder.bias.copy_(rows.mean(0))

    def loss(self, amplitudes: Tensor) -> Tensor:
        return F.mse_loss(self.decoder(self.encoder(amplitudes)), amplitudes)

    def encode(self, amplitudes: Tensor) -> Tensor:
        """As in `decode`, a gradient passes through without reaching the weights."""
        return F.linear(amplitudes, self.encoder.weight.detach(), self.encoder.bias.detach())

    def decode(self, latents: Tensor) -> Tensor:
        return F.linear(latents, self.decoder.weight.detach(), self.decoder.bias.detach()).relu()

    def shift(self, amplitudes: Tensor, latent_change: Tensor) -> Tensor:
        """As decoding the changed latent, plus what the auto-encoder would have lost."""
        return (amplitudes + F.linear(latent_change, self.decoder.weight.detach())).relu()


class AmplitudeTransforms(nn.Module):
    """AST-Sim and AST-Norm, after two layers of a model. Either may be left out."""

    shared_with_teachers = True

    def __init__(
        self, options: AmplitudeOptions, model: nn.Module, run: Callable[[Tensor], object]
    ) -> None:
        """`run` passes images through the model."""
        super().__init__()
        self.learning_rate: float = options.learning_rate
        self.residual: bool = options.keep_residual
        self.stage: Tensor
        self.register_buffer("stage", torch.tensor(Stage.BYPASSED.value))
        layers = {SIMULATE: options.sim_layer, NORMALISE: options.norm_layer}
        self.layers = layers = {role: name for role, name in layers.items() if name}
        shapes = _output_shapes(model, list(layers.values()), run, options.crop_size)
        self.coders = nn.ModuleDict(
            {
                role: AmplitudeAutoEncoder(shapes[name], options.latent_dim)
                for role, name in layers.items()
            }
        )

    @contextmanager
    def applied(self, model: nn.Module, styles: Styles) -> Iterator[None]:
        """Within it, the model's two layers give transformed maps."""

        def transform(role: str, layer: nn.Module, inputs: Any, features: Tensor) -> Tensor:
            return self._transform(role, styles, features)

        with ExitStack() as hooks:
            for role, name in self.layers.items():
                hook = model.get_submodule(name).register_forward_hook(partial(transform, role))
                hooks.callback(hook.remove)
            yield

    def _transform(self, role: str, styles: Styles, features: Tensor) -> Tensor:
        coder: Any = self.coders[role]
        if self.stage == Stage.BYPASSED and styles.spectra is None:
            return features
        if features.shape[-2:] != coder.size:
            return _in_windows(partial(self._transform, role, styles), features, coder.size)
        with autocast(features.device):
            spectrum, amplitude = split_spectrum(features)
            if styles.spectra is not None:
                styles.spectra.setdefault(role, []).append(amplitude.detach())
            if self.stage == Stage.BYPASSED:
                return features
            own = wanted = coder.encode(amplitude)
            if role == NORMALISE and self.stage == Stage.NORMALISING:
                wanted = coder.prototype
            if role == SIMULATE and styles.swap:
                # Only each pair has come this far. Its two styles make four streams of it.
                spectrum, amplitude, own = (
                    part.unflatten(0, (-1, 1, 2)) for part in (spectrum, amplitude, own)
                )
                wanted = torch.cat([own, own.flip(2)], 1)
            new = coder.shift(amplitude, wanted - own) if self.residual else coder.decode(wanted)
            result = with_amplitude(spectrum, amplitude, new, coder.size[1]).flatten(0, -4)
        return result.to(features.dtype, memory_format=torch.channels_last)


def _in_windows(
    transform: Callable[[Tensor], Tensor], features: Tensor, size: tuple[int, int]
) -> Tensor:
    """A fully connected layer takes one size, so another is padded and cut into such windows."""
    (height, width), (rows, columns) = features.shape[-2:], size
    padded = F.pad(features, (0, -width % columns, 0, -height % rows), mode="replicate")
    bands = [
        torch.cat([transform(window) for window in band.split(columns, -1)], -1)
        for band in padded.split(rows, -2)
    ]
    return torch.cat(bands, -2)[..., :height, :width]


def _output_shapes(
    model: nn.Module, names: list[str], run: Callable[[Tensor], object], size: tuple[int, ...]
) -> dict[str, torch.Size]:
    layers, results = dict(model.named_modules()), {}
    handles = [
        layers[name].register_forward_hook(
            lambda layer, inputs, result, name=name: results.update({name: result})  # type: ignore[misc]
        )
        for name in names
        if name in layers
    ]
    model.eval()
    with torch.no_grad():
        run(torch.zeros(1, 3, *size))
    for handle in handles:
        handle.remove()
    maps = {name: result for name, result in results.items() if getattr(result, "ndim", 0) == 4}
    if list(maps) != names:
        raise InputError(
            f"MODEL.AST: {' and '.join(names)} must be layers that give feature maps, SIM_LAYER "
            f"before NORM_LAYER. This backbone has: {', '.join(dict(model.named_children()))}."
        )
    return {name: result.shape[1:] for name, result in maps.items()}
