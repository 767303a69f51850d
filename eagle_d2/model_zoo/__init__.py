"""Released models in Detectron2's manner. Names are as `street_to_uavid/best`."""

from pathlib import Path

from detectron2.config import CfgNode
from detectron2.modeling import build_model

from eagle_d2.config import load_config
from eagle_d2.modeling import Segmenter
from eagle_d2.runtime import read_weights, zoo

from .trained import build_trained, config_of

__all__ = [
    "build_trained",
    "config_of",
    "get",
    "get_checkpoint_url",
    "get_config",
    "get_config_file",
]


def get_config_file(name: str) -> str:
    return str(zoo.find_config(name))


def get_checkpoint_url(name: str) -> str:
    """For MODEL.WEIGHTS, `DetectionCheckpointer` and `Predictor`. Nothing is fetched."""
    path = Path(zoo.get_checkpoint_url(name))
    return zoo.SCHEME + path.relative_to(zoo.INDEX_FILE.parent).with_suffix("").as_posix()


def get_config(name: str, trained: bool = False) -> CfgNode:
    """A config that can be changed. With `trained`, MODEL.WEIGHTS names the released file.

    If that holds the backbone too, MODEL.TIMM.WEIGHTS is "random", so that none is downloaded.
    """
    cfg = load_config(name, ["MODEL.WEIGHTS", get_checkpoint_url(name)] if trained else [])
    cfg.defrost()
    if trained and read_weights(cfg.MODEL.WEIGHTS).backbone_checksum is None:
        cfg.MODEL.TIMM.WEIGHTS = "random"
    return cfg


def get(name: str, trained: bool = False, device: str | None = None) -> Segmenter:
    """The model of a config. A trained one comes in evaluation mode."""
    cfg = get_config(name, trained)
    cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
    return build_trained(read_weights(cfg.MODEL.WEIGHTS), cfg) if trained else build_model(cfg)
