"""Released models in Detectron2's manner. Names are as `street_to_uavid/best`."""

from detectron2.config import CfgNode
from detectron2.modeling import build_model

from eagle_d2.config import load_config
from eagle_d2.modeling import Segmenter
from eagle_d2.runtime import read_weights
from eagle_d2.runtime.zoo import find_config, get_checkpoint_url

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
    return str(find_config(name))


def get_config(name: str, trained: bool = False) -> CfgNode:
    """A config that can be changed. With `trained`, MODEL.WEIGHTS names the released file."""
    cfg = load_config(name, ["MODEL.WEIGHTS", get_checkpoint_url(name)] if trained else [])
    cfg.defrost()
    return cfg


def get(name: str, trained: bool = False, device: str | None = None) -> Segmenter:
    """The model of a config. A trained one comes in evaluation mode."""
    cfg = get_config(name, trained)
    cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
    return build_trained(read_weights(cfg.MODEL.WEIGHTS), cfg) if trained else build_model(cfg)
