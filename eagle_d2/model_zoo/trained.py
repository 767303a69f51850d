"""Stored weights as a config and a Detectron2 model."""

from itertools import chain

from detectron2.config import CfgNode
from detectron2.modeling import build_model

from eagle_d2.config import restore_config
from eagle_d2.modeling import Segmenter
from eagle_d2.runtime import Weights
from eagle_d2.runtime.settings import Settings, flatten


def config_of(weights: Weights, overrides: Settings | None = None) -> CfgNode:
    """The config that they were trained with, for this machine."""
    return restore_config(weights.name, weights.settings, overrides or {})


def build_trained(weights: Weights, cfg: CfgNode) -> Segmenter:
    """In evaluation mode."""
    cfg = cfg.clone()
    cfg.defrost()
    cfg.merge_from_list([*chain(*weights.loading_settings(flatten(cfg)).items())])
    model: Segmenter = build_model(cfg)
    weights.load_into(model)
    return model.eval()
