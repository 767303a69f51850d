"""A trained network from a zoo name, a released file, a checkpoint or a run's folder."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from torch import Tensor

import eagle_d2
from eagle_d2.classes import same_names
from eagle_d2.errors import InputError, bullet_list
from eagle_d2.networks import Network
from eagle_d2.storage import checksum, refuse_to_replace

from .assembly import build_network
from .checkpoint_format import FINAL_NAME, read_checkpoint
from .class_weights import moved_by_name
from .release_format import read_release
from .settings import Settings, portable_settings
from .zoo import get_checkpoint_url

logger = logging.getLogger(__name__)


@dataclass
class Weights:
    name: str  # as the user gave it
    path: Path
    tensors: dict[str, Tensor]
    classes: list[str]
    settings: dict[str, Any]  # every stored key
    backbone_checksum: str | None = None  # of its tensors, if its publisher is to supply them
    clip_checksum: str | None = None

    def build_network(self, settings: Settings) -> Network:
        """In evaluation mode, from all settings."""
        network = build_network({**settings, **self.loading_settings(settings)})
        if network is None:  # a user's own, which is registered with Detectron2
            changes = {key: settings[key] for key in settings.keys() - {"DATASETS.CUSTOM"}}
            return eagle_d2.model_zoo.build_trained(
                self, eagle_d2.model_zoo.config_of(self, changes)
            )
        self.load_into(network)
        return network.eval()

    def loading_settings(self, settings: Settings) -> dict[str, Any]:
        """What to change in the settings of a network that is built to take these weights."""
        changes = {}
        if self.backbone_checksum is None:  # they are replaced, so nothing is downloaded
            changes = {"MODEL.TIMM.WEIGHTS": "random", "MODEL.MIT.WEIGHTS": "random"}
        model, weights = "MODEL.PROMPTS.CLIP_MODEL", "MODEL.PROMPTS.CLIP_WEIGHTS"
        # A file stands in for the download. Another model or tag is the user's own choice.
        same_weights = settings[weights] == self.settings[weights] or os.path.isfile(
            settings[weights]
        )
        if self.clip_checksum and settings[model] == self.settings[model] and same_weights:
            changes["MODEL.PROMPTS.CLIP_CHECKSUM"] = self.clip_checksum
        return changes

    def load_into(self, model: Network, fine_tune: bool = False) -> None:
        """Weights that do not fit are an error or, with `fine_tune`, stay new and are listed.

        In fine-tuning, each class takes the weights of the class of its name, if there is one.
        """
        stored, wanted = self.tensors, model.state_dict()
        if fine_tune and not same_names(self.classes, model.classes.names):
            stored = stored | moved_by_name(stored, self.classes, model)
        if self.backbone_checksum is not None:
            published = model.published_tensors()
            if checksum(published) != self.backbone_checksum:
                raise InputError(
                    f"{self.name} needs timm's own weights of {self.settings['MODEL.TIMM.NAME']}, "
                    "but the config's backbone has others. Check MODEL.TIMM."
                )
            wanted = {name: wanted[name] for name in wanted.keys() - published.keys()}
        fitting = {
            name: tensor
            for name, tensor in stored.items()
            if name in wanted and wanted[name].shape == tensor.shape
        }
        if not fine_tune:
            if not same_names(self.classes, model.classes.names):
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
        public = description["public_checksums"]
        parts = description["classes"], description["settings"], public["backbone"], public["clip"]
        return Weights(str(name), path, tensors, *parts)
    content = read_checkpoint(path)
    settings = portable_settings(yaml.safe_load(content["config"]))
    return Weights(str(name), path, content["model"], content["classes"], settings)


def prepare_destination(path: Path, overwrite: bool) -> None:
    """Fails now if a weights file and its card could not be written there later."""
    if path.suffix != ".safetensors":
        raise InputError(f"{path}: the name of a weights file must end in .safetensors")
    refuse_to_replace([path, path.with_suffix(".md")], overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} could not be written: its folder is read-only.")
