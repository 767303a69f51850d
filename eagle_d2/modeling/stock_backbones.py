"""Detectron2's own backbones, and others written for it, under our heads."""

import io
import pickle
from collections.abc import Iterable
from typing import Any

import torch
from detectron2 import modeling
from detectron2.checkpoint.c2_model_loading import align_and_update_state_dicts
from detectron2.config import CfgNode, get_cfg
from detectron2.utils.file_io import PathManager
from torch import Tensor, nn

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.networks.backbones import Backbone, Styles
from eagle_d2.networks.pretrained import resized_to_fit

_BGR_MEAN = get_cfg().MODEL.PIXEL_MEAN
_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")  # Caffe2's files have none


def build_backbone(cfg: CfgNode) -> Backbone:
    """As Detectron2's, but each takes RGB images from 0 to 255, of any size."""
    try:
        backbone = modeling.build_backbone(cfg)
    except AssertionError as error:  # how Detectron2's builders check their keys
        raise InputError(f"{cfg.MODEL.BACKBONE.NAME} refuses its settings: {error}") from error
    if isinstance(backbone, Backbone):
        return backbone
    if cfg.MODEL.BACKBONE.WEIGHTS:
        _load(backbone, cfg.MODEL.BACKBONE.WEIGHTS)
    return StockBackbone(backbone, cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD)


class StockBackbone(Backbone):
    """Detectron2's default mean is of BGR images, so with that one the model is given BGR."""

    def __init__(self, model: modeling.Backbone, mean: list[float], deviation: list[float]) -> None:
        self._bgr = list(mean) == _BGR_MEAN
        order = -1 if self._bgr else 1
        super().__init__(*([value / 255 for value in own[::order]] for own in (mean, deviation)))
        self.model = model
        shapes = dict(sorted(model.output_shape().items(), key=lambda item: item[1].stride))
        strides = [shape.stride for shape in shapes.values()]
        self.describe(list(shapes), [shape.channels for shape in shapes.values()], strides)
        self._stride = max(*strides, model.size_divisibility)

    def maps(self, images: Tensor, cached: bool, styles: Styles) -> Iterable[Tensor]:
        images = resized_to_fit(self.normalise(images), self._stride)
        maps = self.model(images.flip(1) if self._bgr else images)
        return [maps[name] for name in self.levels]


class _ArraysOnly(pickle.Unpickler):
    _HARMLESS = frozenset({
        "numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct",
        "numpy.core.numeric._frombuffer", "numpy._core.numeric._frombuffer", "numpy.ndarray",
        "numpy.dtype", "collections.OrderedDict", "_codecs.encode",
    })  # fmt: skip

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in self._HARMLESS:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, which could run code")
        return super().find_class(module, name)


def _load(model: nn.Module, path: str) -> None:
    """As `DetectionCheckpointer` reads ImageNet weights, but strictly, and running no code."""
    try:
        with PathManager.open(path, "rb") as file:
            stream = io.BytesIO(file.read())
        if path.endswith(".pkl"):
            content = _ArraysOnly(stream, encoding="latin1").load()
        else:
            content = torch.load(stream, "cpu", weights_only=True)
        caffe = path.endswith(".pkl") and content.get("__author__", "Caffe2") == "Caffe2"
        tensors = {
            name.removeprefix("backbone."): torch.as_tensor(value)
            for name, value in content.get("model", content.get("blobs", content)).items()
            if not name.endswith("_momentum")
        }
    except Exception as error:  # damaged bytes and failed downloads surface as almost any type
        raise InputError(f"MODEL.BACKBONE.WEIGHTS: {path} cannot be read ({error}).") from error
    if not any(name.startswith("bottom_up.") for name in tensors):
        model = getattr(model, "bottom_up", model)  # ImageNet weights lack a pyramid's own layers
    wanted = model.state_dict()
    matched = align_and_update_state_dicts(wanted, tensors, c2_conversion=caffe)
    fitting = {
        name: matched[name]
        for name in wanted.keys() & matched.keys()
        if matched[name].shape == wanted[name].shape
    }
    if lacking := sorted(key for key in wanted.keys() - fitting if not key.endswith(_STATISTICS)):
        raise InputError(f"MODEL.BACKBONE.WEIGHTS: {path} lacks these:{bullet_list(lacking)}")
    model.load_state_dict(fitting, strict=False)
