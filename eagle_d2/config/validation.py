"""Settings of a config that would fail later, or would silently do nothing."""

from collections.abc import Iterator
from typing import Any

from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY

from eagle_d2.modeling import Segmenter
from eagle_d2.networks.backbones import Backbone
from eagle_d2.runtime import rules
from eagle_d2.runtime.settings import flatten

from .defaults import DETECTRON2_KEYS, STOCK_BACKBONE_KEYS


def unused_settings() -> dict[str, Any]:
    """Detectron2's defaults for those of its keys that the project does not read."""
    return {key: value for key, value in flatten(get_cfg()).items() if key not in DETECTRON2_KEYS}


def find_problems(cfg: CfgNode) -> Iterator[str]:
    settings = flatten(cfg)
    for key, default in unused_settings().items():
        if settings.pop(key, default) != default:
            yield f"{key} is a Detectron2 key that has no effect here"
    yield from rules.find_problems(settings)
    network, backbone = cfg.MODEL.META_ARCHITECTURE, cfg.MODEL.BACKBONE.NAME
    if not (
        network in META_ARCH_REGISTRY and issubclass(META_ARCH_REGISTRY.get(network), Segmenter)
    ):
        yield (
            "MODEL.META_ARCHITECTURE must be a registered Segmenter, such as EAGLE, "
            f"but is {network!r}"
        )
    if backbone not in BACKBONE_REGISTRY:
        yield f"MODEL.BACKBONE.NAME must be a registered backbone, but is {backbone!r}"
    elif has_own_backbone(cfg):
        stock = flatten(get_cfg())
        for key, default in (STOCK_BACKBONE_KEYS | {"MODEL.BACKBONE.WEIGHTS": ""}).items():
            if settings[key] not in (default, stock.get(key)):
                yield f"{key} has no effect on {backbone}; it is for Detectron2's own backbones"


def has_own_backbone(cfg: CfgNode) -> bool:
    """One of this project, and so not one that reads STOCK_BACKBONE_KEYS."""
    builder = BACKBONE_REGISTRY.get(cfg.MODEL.BACKBONE.NAME)
    return isinstance(builder, type) and issubclass(builder, Backbone)
