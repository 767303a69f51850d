"""Dataset mappers for Detectron2's loaders. They cut the crops that `Trainer` trains on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode

from eagle_d2.classes import IGNORE
from eagle_d2.media import read_image
from eagle_d2.runtime.scale import WorkingScale

from .catalog import frame_of
from .labels import LabelFormat
from .streams import Batch, CropStream


class _ViewMapper(ABC):
    """Without `is_train`, it gives the whole frame at the test scale, and reads no label."""

    def __init__(self, cfg: CfgNode, is_train: bool, view: str) -> None:
        self.view, self.scale = view, WorkingScale(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST)
        self.stream = self._build_stream(cfg) if is_train else None

    def __call__(self, record: Mapping[str, Any]) -> dict[str, Any]:
        if self.stream is None:
            frame = torch.from_numpy(read_image(frame_of(record).image))
            (height, width), view = frame.shape[:2], record.get("view", self.view)
            made = {"image": self.scale.apply(frame), "view": view}
        else:
            # Detectron2 seeds NumPy's global state, differently in each worker.
            random = np.random.default_rng(np.random.randint(2**31))
            crop, made = self._cut(self.stream, record, random)
            (height, width), view = crop.labels.shape, crop.views[0] if crop.views else self.view
            made |= {"image": crop.images, "view": view}
        kept = {key: value for key, value in record.items() if key != "sem_seg_file_name"}
        return kept | made | {"height": height, "width": width}

    @abstractmethod
    def _build_stream(self, cfg: CfgNode) -> CropStream: ...

    @abstractmethod
    def _cut(
        self, stream: CropStream, record: Mapping[str, Any], random: np.random.Generator
    ) -> tuple[Batch, dict[str, Any]]:
        """A crop, and what the input dict holds of it besides the image."""


class CarViewMapper(_ViewMapper):
    """A labelled crop: `image` (3, H, W) uint8 RGB, `sem_seg` (H, W) int64 and `view`.

    A frame of DATASETS.TRAIN has its own set's scale and view, and its classes go by name. The
    label file of any other record must be one of a built-in set, or hold the run's class indices.
    """

    def __init__(self, cfg: CfgNode, is_train: bool = True) -> None:
        super().__init__(cfg, is_train, cfg.DATASETS.SOURCE_VIEW)
        self._frames = {frame.image: frame for frame in self.stream.frames} if self.stream else {}

    def _build_stream(self, cfg: CfgNode) -> CropStream:
        return CropStream.source(cfg)

    def _cut(
        self, stream: CropStream, record: Mapping[str, Any], random: np.random.Generator
    ) -> tuple[Batch, dict[str, Any]]:
        frame = self._frames.get(frame_of(record).image) or frame_of(
            record, LabelFormat.from_names(stream.classes.names, [IGNORE])
        )
        crop = stream.cut(frame, random)
        return crop, {"sem_seg": crop.labels.long()}


class DroneViewMapper(_ViewMapper):
    """An unlabelled crop: `image`, `view`, and `valid` (H, W), which is False on padding."""

    def __init__(self, cfg: CfgNode, is_train: bool = True) -> None:
        super().__init__(cfg, is_train, cfg.DATASETS.TARGET_VIEW)

    def _build_stream(self, cfg: CfgNode) -> CropStream:
        return CropStream.target(cfg)

    def _cut(
        self, stream: CropStream, record: Mapping[str, Any], random: np.random.Generator
    ) -> tuple[Batch, dict[str, Any]]:
        crop = stream.cut(frame_of(record), random)
        return crop, {"valid": crop.valid}
