"""What every network offers to training, to adaptation methods and to prediction."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from eagle_d2.classes import ClassSet, Vocabulary
from eagle_d2.distributed import union_over_processes
from eagle_d2.errors import InputError

from .backbones import Styles
from .backbones.backbone import backbones_of
from .batch_norm import live_batch_norms, whole_batch_statistics
from .pixel_losses import cross_entropy
from .polar import through_polar_view
from .precision import autocast, fast_dtype
from .prompts import ViewPrompts

# A network's raw results, each with the batch dimension first. Some methods need these two:
# `features` (B, D, h, w), which it classifies, and `encoded`, its backbone's last map.
Outputs = dict[str, Tensor]
Views = str | Sequence[str]  # of all images of a batch, or of each


class Network(nn.Module, ABC):
    """The base of all networks.

    A network implements `run_network`. If that gives no per-pixel `logits`, it also overrides
    `supervised_losses` and `class_probabilities`.

    Images are (B, 3, H, W) RGB from 0 to 255, of any size. Labels are (B, H, W) class indices,
    with 255 where ignored. A view is a word such as "car" or "drone".
    """

    learns = True
    open_vocabulary = False  # whether `name_pixels` takes any `vocabulary`
    multilingual = False  # whether that may be in other languages than English
    preparation = 0.0  # the share of the steps that train on `preparatory_losses` alone

    def __init__(
        self,
        *,
        classes: ClassSet,
        vocabulary: Vocabulary | None = None,
        source_view: str = "car",
        target_view: str = "drone",
        polar: bool = False,
        caches_tiles: bool = False,
        mixed_precision: bool = True,
        micro_batch: int = 0,
    ) -> None:
        super().__init__()
        self.classes = classes
        # What it predicts of whole images. Only an open network's may differ from its classes.
        self.vocabulary = vocabulary or Vocabulary.of(classes.names)
        self.source_view, self.target_view = source_view, target_view
        self.prompts: ViewPrompts | None = None
        self.polar, self.caches_tiles = polar, caches_tiles
        self.mixed_precision, self.micro_batch = mixed_precision, micro_batch
        self.register_buffer("_placement", torch.zeros(0), persistent=False)

    @abstractmethod
    def run_network(self, images: Tensor, view: str) -> Outputs:
        """Called under autocast."""

    def supervised_losses(self, outputs: Outputs, labels: Tensor) -> dict[str, Tensor]:
        """Weighted losses, each named `loss_...`."""
        return {"loss_class": cross_entropy(outputs["logits"], labels)}

    def class_probabilities(self, outputs: Outputs) -> Tensor:
        """(B, C, h, w) float32, summing to one over C. Covers the images, at any resolution."""
        return outputs["logits"].float().contiguous().softmax(1)

    def preparatory_losses(self, images: Tensor, labels: Tensor, view: str) -> dict[str, Tensor]:
        """Called under autocast."""
        raise NotImplementedError

    def name_pixels(self, images: Tensor, view: str) -> Tensor:
        """As `probabilities`, but of `vocabulary`, at test time. Called under autocast."""
        outputs = self.run_network(images, view)
        with autocast(self.device):
            return self.class_probabilities(outputs)

    def survey(self, view: str | None = None) -> Callable[[Tensor], Tensor] | None:
        """What looks at the tiles' surroundings first, if anything. See `Tiling.survey`."""
        return None

    @property
    def device(self) -> torch.device:
        return self.get_buffer("_placement").device

    @property
    def compute_dtype(self) -> torch.dtype:
        return fast_dtype(self.device) if self.mixed_precision else torch.float32

    def autocast(self) -> torch.autocast:
        return autocast(self.device, self.compute_dtype)

    def outputs(
        self, images: Tensor, view: Views, cached: bool = False, styles: Styles | None = None
    ) -> Outputs:
        """`cached` and `styles` are arguments of the backbone."""
        if isinstance(view, str) or self.prompts is None or not self.prompts.view_template:
            return self._outputs(images, view if isinstance(view, str) else view[0], cached, styles)
        # A live batch norm needs the whole batch, and the same passes in every process.
        whole = bool(live_batch_norms(self))
        names = union_over_processes(view) if whole else sorted(set(view))
        if len(names) == 1:
            return self._outputs(images, names[0], cached, styles)
        parts, order = [], []
        for name in names:
            rows = rows_of(view, name)
            part = self._outputs(images if whole else images[rows], name, cached, styles)
            parts.append({key: value[rows] for key, value in part.items()} if whole else part)
            order += rows
        places = [order.index(row) for row in range(len(images))]
        return {key: value[places] for key, value in _joined(parts).items()}

    def _outputs(self, images: Tensor, view: str, cached: bool, styles: Styles | None) -> Outputs:
        def run(part: Tensor) -> Outputs:
            given = self._backbone_given(cached=cached, styles=styles)
            with self.autocast(), given, whole_batch_statistics(self):
                return self.run_network(part, view)

        if not (self.micro_batch and self.training):
            return run(images)
        # Each micro-batch runs again in the backward pass, where its gradients accumulate.
        # So the losses still see the whole batch, as the cross-view pairs must.
        return _joined(
            [checkpoint(run, part, use_reentrant=False) for part in images.split(self.micro_batch)]
        )

    def probabilities(self, images: Tensor, view: Views) -> Tensor:
        """Differentiable probabilities (B, C, h, w) of the trained classes."""
        return self.class_probabilities(self.outputs(images, view))

    def predict_tiles(self, tiles: Tensor, view: str | None = None) -> Tensor:
        """The vocabulary's probabilities (B, C, h, w), by default in the target view."""
        seen_from = view or self.target_view

        def name(images: Tensor) -> Tensor:
            with self.autocast(), self._backbone_given(cached=self.caches_tiles):
                return self.name_pixels(images, seen_from)

        tiles = tiles.to(self.device)
        unrolled = self.polar and seen_from == self.target_view
        return through_polar_view(name, tiles) if unrolled else name(tiles)

    def published_tensors(self) -> dict[str, Tensor]:
        """The part of `state_dict` that a backbone's makers publish."""
        published = {
            id(tensor)
            for backbone in backbones_of(self)
            for tensor in backbone.model.state_dict(keep_vars=True).values()
        }
        state = self.state_dict(keep_vars=True)
        return {name: tensor.detach() for name, tensor in state.items() if id(tensor) in published}

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        """The only (height, width) that its backbone takes, if there is such a limit."""
        return next(filter(None, (part.fixed_size for part in backbones_of(self))), None)

    def check_input_size(self, size: tuple[int, int], key: str) -> None:
        if self.fixed_size not in (None, size):
            raise InputError(
                f"This backbone takes only images of {self.fixed_size} pixels, and would squash "
                f"those of {key}. Set {key} to that size."
            )

    @contextmanager
    def _backbone_given(self, **arguments: Any) -> Iterator[None]:
        """Adds them to the backbone's call, so that `run_network` need not hand them on."""
        with ExitStack() as hooks:
            for backbone in backbones_of(self) if any(arguments.values()) else ():
                hook = backbone.register_forward_pre_hook(
                    lambda _, images, given: (images, arguments | given), with_kwargs=True
                )
                hooks.callback(hook.remove)
            yield


def rows_of(views: Sequence[str], wanted: str) -> list[int]:
    return [row for row, view in enumerate(views) if view == wanted]


def _joined(parts: Sequence[Outputs]) -> Outputs:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
