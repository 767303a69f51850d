"""Training on the masks that a slower, better model gives the target frames."""

import logging
from pathlib import Path

from detectron2.config import CfgNode
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from eagle_d2.classes import IGNORE
from eagle_d2.data import CropStream, Frame, LabelFormat, trained_classes
from eagle_d2.data.streams import labelled_crop
from eagle_d2.distributed import computed_once
from eagle_d2.errors import InputError
from eagle_d2.modeling import Segmenter
from eagle_d2.runtime import Predictor, read_weights
from eagle_d2.runtime.scale import AS_FRAME
from eagle_d2.spacing import evenly_spaced
from eagle_d2.storage import atomic_path, cache_path, checksum, files_digest

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step

logger = logging.getLogger(__name__)


@ADAPTATION_REGISTRY.register()
class Distillation(AdaptationMethod):
    """The teacher labels whole frames once. The target stream then crops them as labelled ones."""

    needs_source = False

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.options = cfg.ADAPTATION.DISTILLATION
        if not self.options.TEACHER:
            raise InputError("Distillation needs a model in ADAPTATION.DISTILLATION.TEACHER.")
        teacher, names = read_weights(self.options.TEACHER), list(trained_classes(cfg).names)
        if teacher.classes != names:
            raise InputError(
                f"The teacher {teacher.name} has the classes {teacher.classes}, "
                f"but the config has {names}."
            )
        self._teacher_key = (checksum(teacher.tensors), teacher.backbone_checksum, teacher.settings)
        self._teacher_settings = {"MODEL.DEVICE": cfg.MODEL.DEVICE}
        self._crop = labelled_crop(cfg, cfg.INPUT.MIN_SIZE_TARGET)

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        images = [frame.image for frame in evenly_spaced(target.frames, self.options.FRAMES)]
        masks = computed_once(lambda: self._masks(images))
        label_format = LabelFormat.from_names(model.classes.names, ignored=[IGNORE])
        target.frames = [
            Frame(image, str(mask), label_format) for image, mask in zip(images, masks, strict=True)
        ]
        target.crop = self._crop

    def losses(self, step: Step) -> dict[str, Tensor]:
        losses = step.model.supervised_losses(step.target_outputs, step.target.labels)
        return {f"{name}_teacher": value for name, value in losses.items()}

    def _masks(self, images: list[str]) -> list[Path]:
        masks = {
            image: cache_path("masks", (self._teacher_key, files_digest([image])), ".png")
            for image in images
        }
        if missing := [image for image, path in masks.items() if not path.exists()]:
            logger.info("%s labels %d frames", self.options.TEACHER, len(missing))
            teacher = Predictor(self.options.TEACHER, AS_FRAME, self._teacher_settings)
            for image in tqdm(missing, desc="Labelling", unit="frame", leave=False, disable=None):
                with atomic_path(masks[image]) as path:
                    Image.fromarray(teacher(image)).save(path)
        return [masks[image] for image in images]
