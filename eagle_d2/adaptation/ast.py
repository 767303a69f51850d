"""AST (Kundu et al. 2022): simulate the other domain's style, then normalise every style away."""

import bisect
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.evaluation import inference_context
from torch import Tensor

from eagle_d2.classes import IGNORE
from eagle_d2.data import CropStream
from eagle_d2.data.samplers import Partners
from eagle_d2.distributed import computed_once, gather_rows
from eagle_d2.errors import InputError
from eagle_d2.modeling import Segmenter
from eagle_d2.networks import Outputs
from eagle_d2.networks.backbones.amplitude import NORMALISE, SIMULATE, Stage, Styles
from eagle_d2.networks.pixel_losses import surprise

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .parts.styles import mine_partners, style_latents, transforms_of
from .parts.teacher import confident_labels

SOURCE_MODEL, AUTO_ENCODERS, PRE_ADAPTATION, ADAPTATION = range(4)


@ADAPTATION_REGISTRY.register()
class AST(AdaptationMethod):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.AST.STAGES[0])
        if cfg.SOLVER.MICRO_BATCH % 4:
            raise InputError("SOLVER.MICRO_BATCH must be a multiple of AST's four streams.")
        self.options = cfg.ADAPTATION.AST
        self.stage = SOURCE_MODEL
        self.partners: Tensor | None = None  # a source frame for each target frame
        self._swapped: tuple[Outputs, Outputs] | None = None
        self._amplitudes: dict[str, list[Tensor]] = {}

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        transforms_of(model)

    def before_step(
        self, model: Segmenter, source: CropStream, target: CropStream, progress: float
    ) -> None:
        stage, transforms = bisect.bisect_left(self.options.STAGES, progress), transforms_of(model)
        if stage > SOURCE_MODEL == self.stage:
            self._start_auto_encoders(model, source, target)
        if stage >= PRE_ADAPTATION > self.stage:
            transforms.stage.fill_(Stage.AUTO_ENCODING)
        if stage == ADAPTATION > self.stage:
            self._start_adaptation(model, source, target)
            transforms.stage.fill_(Stage.NORMALISING)
        self.stage = stage
        if self.partners is not None and not isinstance(source.sampler, Partners):
            source.sampler = Partners(target, self.partners.numpy())

    def revise(self, step: Step) -> None:
        model, recording = step.model, Styles(spectra=self._amplitudes)
        if self.stage == AUTO_ENCODERS:
            step.supervised = False
            images = torch.cat([step.source.images, step.target.images])
            with torch.no_grad(), inference_context(model):
                model.outputs(images, model.target_view, styles=recording)
        elif self.stage == PRE_ADAPTATION:
            step.source_outputs = model.outputs(
                step.source.images, step.source_view, styles=recording
            )
            with torch.no_grad(), inference_context(model):
                model.outputs(step.target.images, model.target_view, styles=recording)
        elif self.stage == ADAPTATION:
            step.source_outputs, step.target_outputs, *swapped = self.run_streams(
                model, step.source.images, step.target.images
            )
            self._swapped = (swapped[0], swapped[1]) if swapped else None

    def run_streams(self, model: Segmenter, source: Tensor, target: Tensor) -> list[Outputs]:
        """The source and the target and, with AST-Sim, each again in the other's style."""
        swapping = SIMULATE in transforms_of(model).coders
        streams = [source, target] * (2 if swapping else 1)
        images = torch.stack(streams, 1).flatten(0, 1)
        outputs = model.outputs(images, model.target_view, styles=Styles(swap=swapping))
        return [
            {name: part[stream :: len(streams)] for name, part in outputs.items()}
            for stream in range(len(streams))
        ]

    def losses(self, step: Step) -> dict[str, Tensor]:
        model = step.model
        if self.stage < ADAPTATION:
            coders, recorded, self._amplitudes = transforms_of(model).coders, self._amplitudes, {}
            return {
                f"loss_auto_encoder_{role}": coders[role].loss(torch.cat(amplitudes))
                for role, amplitudes in recorded.items()
            }
        target, losses = step.target_probabilities, {}
        labels = confident_labels(target.detach(), step.target, self.options.THRESHOLD)
        if self._swapped is not None:
            (source_as_target, target_as_source), self._swapped = self._swapped, None
            restyled = model.class_probabilities(target_as_source)
            labels = labels.masked_fill(restyled.max(1).indices != labels, IGNORE)
            supervised = model.supervised_losses(source_as_target, step.source.labels)
            losses = {f"{name}_restyled": value for name, value in supervised.items()}
            losses["loss_target_restyled"] = surprise(restyled, labels).mean()
        kept = (labels != IGNORE).float().mean()
        return losses | {"loss_target": surprise(target, labels).mean(), "pseudo/consistent": kept}

    @torch.no_grad()
    def _start_auto_encoders(
        self, model: Segmenter, source: CropStream, target: CropStream
    ) -> None:
        crops = [stream[position].images for stream in (source, target) for position in range(8)]
        images, spectra = torch.stack(crops).to(model.device), dict[str, list[Tensor]]()
        with inference_context(model):
            model.outputs(images, model.target_view, styles=Styles(spectra=spectra))
        for role, amplitudes in spectra.items():
            # All processes must start from the very same weights.
            first = gather_rows(torch.cat(amplitudes)[None])[0]
            transforms_of(model).coders[role].start_from(first)

    def _start_adaptation(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        coders, options = transforms_of(model).coders, self.options

        def prototype() -> Tensor:
            means = [
                sum(part.sum(0) for part in style_latents(model, stream, NORMALISE))
                / len(stream.frames)
                for stream in (source, target)
            ]
            return torch.as_tensor(sum(means) / 2)

        def partners() -> np.ndarray:
            return mine_partners(
                style_latents(model, target, SIMULATE),
                style_latents(model, source, SIMULATE),
                options.CANDIDATES,
                np.random.default_rng(source.seed),
            )

        if NORMALISE in coders:
            coders[NORMALISE].prototype.copy_(computed_once(prototype))
        if SIMULATE in coders and options.PAIRS == "farthest":
            self.partners = torch.from_numpy(computed_once(partners))

    def get_extra_state(self) -> dict[str, Any]:
        return {"stage": self.stage, "partners": self.partners}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.stage, self.partners = state["stage"], state["partners"]
