"""A trained model from a zoo name, a released file, a checkpoint or a run's folder."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from torch import Tensor

from eagle_d2.checkpoint import FINAL_NAME, read_checkpoint
from eagle_d2.config import portable_settings, restore_config
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.modeling import Segmenter
from eagle_d2.storage import checksum

from .index import get_checkpoint_url
from .release_format import read_release

logger = logging.getLogger(__name__)


def backbone_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Those that timm supplies."""
    return {name: tensor for name, tensor in tensors.items() if name.startswith("backbone.model.")}


@dataclass
class Weights:
    name: str  # as the user gave it
    path: Path
    tensors: dict[str, Tensor]
    classes: list[str]
    settings: dict[str, Any]
    public_checksum: str | None = None  # of the backbone's tensors, if timm is to supply them

    def config(self, overrides: Mapping[str, Any] | None = None) -> CfgNode:
        """The config that they were trained with, for this machine."""
        return restore_config(self.name, self.settings, overrides or {})

    def build_model(self, cfg: CfgNode) -> Segmenter:
        """In evaluation mode."""
        cfg = cfg.clone()
        cfg.defrost()
        if self.public_checksum is None:
            # They are replaced, so nothing is downloaded.
            cfg.MODEL.TIMM.WEIGHTS = cfg.MODEL.MIT.WEIGHTS = "random"
        model: Segmenter = build_model(cfg)
        self.load_into(model)
        return model.eval()

    def load_into(self, model: Segmenter, fine_tune: bool = False) -> None:
        """Weights that do not fit are an error or, with `fine_tune`, stay new and are listed."""
        stored, wanted = self.tensors, model.state_dict()
        if self.public_checksum is not None:
            if checksum(backbone_tensors(wanted)) != self.public_checksum:
                raise InputError(
                    f"{self.name} needs timm's own weights of {self.settings['MODEL.TIMM.NAME']}, "
                    "but the config's backbone has others. Check MODEL.TIMM."
                )
            wanted = {
                name: wanted[name] for name in wanted.keys() - backbone_tensors(wanted).keys()
            }
        fitting = {
            name: tensor
            for name, tensor in stored.items()
            if name in wanted and wanted[name].shape == tensor.shape
        }
        if not fine_tune:
            if tuple(self.classes) != model.classes.names:
                raise InputError(
                    f"{self.name} was trained for the classes {self.classes}, "
                    f"but the config has {list(model.classes.names)}."
                )
            if misfits := sorted((stored.keys() | wanted.keys()) - fitting.keys()):
                raise InputError(
                    f"{self.name} does not fit the config's model:{bullet_list(misfits)}"
                )
        elif not fitting:
            raise InputError(f"{self.name} holds no weights that fit the config's model.")
        elif reset := sorted(wanted.keys() - fitting.keys()):
            logger.warning(
                "Not in %s, so left as new:%s", self.name, bullet_list(reset, len(reset))
            )
        model.load_state_dict(fitting, strict=False)


def read_weights(name: str | Path) -> Weights:
    path = Path(name)
    if path.is_dir():
        path /= FINAL_NAME
    elif not path.is_file() or path.suffix == ".yaml":
        path = Path(get_checkpoint_url(str(name)))
    if path.suffix == ".safetensors":
        tensors, description = read_release(path)
        parts = (description[key] for key in ("classes", "settings", "public_checksum"))
        return Weights(str(name), path, tensors, *parts)
    content = read_checkpoint(path)
    settings = portable_settings(yaml.safe_load(content["config"]))
    return Weights(str(name), path, content["model"], content["classes"], settings)
