"""Training on the masks that a slower, better model gives the target frames."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from PIL import ExifTags, Image
from torch import Tensor
from tqdm import tqdm

from eagle_d2.classes import IGNORE, find_name, same_names
from eagle_d2.data import CropStream, Frame, LabelFormat, trained_classes
from eagle_d2.data.pasting import lending_frames
from eagle_d2.data.samplers import RareClasses, class_pixels
from eagle_d2.data.streams import labelled_crop
from eagle_d2.distributed import computed_once
from eagle_d2.errors import InputError
from eagle_d2.modeling import Segmenter
from eagle_d2.networks.advised.outlining import OBJECTS, without_specks
from eagle_d2.runtime import Predictor, read_weights
from eagle_d2.runtime.scale import AS_FRAME
from eagle_d2.storage import atomic_path, cached_folder, checksum, files_digest

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step

logger = logging.getLogger(__name__)

_SPECK = 300  # pixels of a class in a frame, too few to seek out: they may be the teacher's slip


class Teacher:
    """The model of ADAPTATION.DISTILLATION.TEACHER. It is built only if a mask is not cached."""

    def __init__(self, cfg: CfgNode, backbone_file: str | None = None) -> None:
        """`backbone_file` stands in for its download. So does a student's, of one backbone."""
        if not cfg.ADAPTATION.DISTILLATION.TEACHER:
            raise InputError("Distillation needs a model in ADAPTATION.DISTILLATION.TEACHER.")
        weights, names = (
            read_weights(cfg.ADAPTATION.DISTILLATION.TEACHER),
            trained_classes(cfg).names,
        )
        if not same_names(weights.classes, names):
            raise InputError(
                f"The teacher {weights.name} has the classes {weights.classes}, "
                f"but the config has {list(names)}."
            )
        self.name = weights.name
        self._edges = sorted(cfg.ADAPTATION.DISTILLATION.SHORT_EDGES)
        self._key = (checksum(weights.tensors), weights.backbone_checksum, weights.settings)
        self._settings = {"MODEL.DEVICE": cfg.MODEL.DEVICE}
        own = cfg.MODEL.TIMM
        if weights.settings["MODEL.TIMM.NAME"] == own.NAME and own.WEIGHTS != "random":
            backbone_file = backbone_file or own.WEIGHTS
        if backbone_file:
            self._settings["MODEL.TIMM.WEIGHTS"] = backbone_file

    def masks(self, images: Sequence[str]) -> list[Path]:
        """PNG files of class indices."""
        folder = cached_folder("masks", (*self._key, *self._edges))
        masks = {image: folder / f"{files_digest([image])}.png" for image in images}
        if missing := [image for image, path in masks.items() if not path.exists()]:
            logger.info("%s labels %d frames", self.name, len(missing))
            predictor, as_displayed = Predictor(self.name, AS_FRAME, self._settings), Image.Exif()
            as_displayed[ExifTags.Base.Orientation] = 1  # whatever its image's tag is
            for image in tqdm(missing, desc="Labelling", unit="frame", leave=False, disable=None):
                with atomic_path(masks[image]) as path:
                    Image.fromarray(self._label(predictor, image)).save(path, exif=as_displayed)
        return [masks[image] for image in images]

    def _label(self, predictor: Predictor, image: str) -> np.ndarray:
        if not self._edges:
            return predictor(image)
        looks = []
        for edge in self._edges:
            predictor.scale = replace(predictor.scale, short_edge=edge)
            looks.append(torch.from_numpy(predictor.probabilities(image)))
        return joined_looks(looks, predictor.classes)


def joined_looks(looks: Sequence[Tensor], names: Sequence[str]) -> np.ndarray:
    """(H, W) class indices from probabilities (C, H, W), of which the last looked closest.

    A wide look tells roofs from paving, but misses small things. So cars and people come from
    the closest alone, and only if it is sure of them.
    """
    indices = ((find_name(name, names), least) for name, least in OBJECTS.items())
    objects = {index: least for index, least in indices if index is not None}
    ground, closest = torch.stack(list(looks)).sum(0), without_specks(looks[-1], objects)
    ground[list(objects)] = 0
    found = closest.max(0).indices
    is_object = torch.isin(found, torch.tensor(list(objects)))
    ids = found.where(is_object, ground.max(0).indices)
    return ids.masked_fill(looks[-1].sum(0) == 0, IGNORE).byte().numpy()


@ADAPTATION_REGISTRY.register()
class Distillation(AdaptationMethod):
    """The teacher labels whole frames once. The target stream then crops them as labelled ones."""

    needs_source = False

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.options = cfg.ADAPTATION.DISTILLATION
        self._cfg, self._teacher = cfg, Teacher(cfg)
        self._crop = labelled_crop(cfg, cfg.INPUT.MIN_SIZE_TARGET)

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        if self.options.FRAMES:
            target.thin_to(self.options.FRAMES)
        images = [frame.image for frame in target.frames]
        masks = computed_once(lambda: self._teacher.masks(images))
        label_format = LabelFormat.from_names(model.classes.names, ignored=[IGNORE])
        target.frames = [
            Frame(image, str(mask), label_format) for image, mask in zip(images, masks, strict=True)
        ]
        target.crop = self._crop
        target.paste_from(lending_frames(self._cfg), self._cfg)
        if temperature := self.options.RARE_CLASS_TEMPERATURE:
            pixels = computed_once(lambda: class_pixels(target.frames, target.classes))
            target.sampler = RareClasses(pixels, temperature, min(_SPECK, pixels.max() - 1))

    def losses(self, step: Step) -> dict[str, Tensor]:
        losses = step.model.supervised_losses(step.target_outputs, step.target.labels)
        return {f"{name}_teacher": value for name, value in losses.items()}
