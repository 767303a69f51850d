"""Turning a finished run into one weights file and a model card."""

import hashlib
import json
from pathlib import Path
from typing import Any

import jinja2
import yaml
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY, build_model
from torch import nn

from eagle_d2.config.validation import has_own_backbone
from eagle_d2.errors import InputError
from eagle_d2.networks.backbones import two_paths
from eagle_d2.runtime import read_weights
from eagle_d2.runtime.assembly import network_arguments
from eagle_d2.runtime.checkpoint_format import FINAL_NAME
from eagle_d2.runtime.release_format import read_release, write_release
from eagle_d2.runtime.settings import flatten
from eagle_d2.runtime.weights import prepare_destination
from eagle_d2.runtime.zoo import INDEX_FILE, read_index, released_file
from eagle_d2.storage import checksum, write_json, write_text

from .trained import config_of

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
# Class and data set names are users' text, and a card is Markdown.
_TEMPLATES.filters["code"] = lambda text: "`{}`".format(" ".join(text.replace("`", "'").split()))


def release(run: Path, destination: Path, overwrite: bool = False) -> None:
    """Write `destination`, a .safetensors file, and its card beside it."""
    if not (run / FINAL_NAME).is_file():
        raise InputError(f"{run} holds no finished run: it has no {FINAL_NAME}.")
    prepare_destination(destination, overwrite)
    weights = read_weights(run)
    cfg, tensors, public_checksum = config_of(weights), weights.tensors, None
    trained_with = yaml.safe_load((run / "config.yaml").read_bytes())["MODEL"]["TIMM"]
    if trained_with["FROZEN"] and trained_with["WEIGHTS"] == "pretrained":
        public = build_model(cfg).published_tensors()
        # A frozen backbone may still have been tuned in an earlier run.
        if public and checksum(public) == checksum({name: tensors[name] for name in public}):
            public_checksum = checksum(public)
            tensors = {name: tensors[name] for name in tensors.keys() - public.keys()}
    network = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)
    wording = network_arguments(network, flatten(cfg), nn.Identity).get("wording")
    clip_checksum = wording and wording.clip.checksum()
    description = {
        "classes": weights.classes,
        "settings": weights.settings,
        "scores": _scores(run),
        "public_checksums": {"backbone": public_checksum, "clip": clip_checksum},
    }
    write_release(destination, tensors, description)
    card = _TEMPLATES.get_template("card.md.jinja").render(
        description,
        file=destination.name,
        sha256=_sha256(destination),
        backbone=_backbone_name(cfg),
        is_open=network.is_open(cfg),
    )
    write_text(destination.with_suffix(".md"), card)


def refreshed_index() -> dict[str, dict[str, Any]]:
    """The index, with what can be read from each released file read anew."""
    index = read_index()
    for name, entry in index.items():
        path = released_file(name)
        entry["scores"] = read_release(path)[1]["scores"]
        entry["bytes"], entry["sha256"] = path.stat().st_size, _sha256(path)
    return index


def zoo_page() -> str:
    return _TEMPLATES.get_template("zoo.md.jinja").render(index=read_index())


def update_zoo(page: Path) -> None:
    write_json(INDEX_FILE, refreshed_index())
    write_text(page, zoo_page())


def _backbone_name(cfg: CfgNode) -> str:
    model = cfg.MODEL
    if model.META_ARCHITECTURE in ("DenseCLIP", "ZeroShotCLIP"):
        return f"CLIP {model.PROMPTS.CLIP_MODEL}"
    if not has_own_backbone(cfg):
        return model.BACKBONE.NAME
    if model.BACKBONE.NAME == "TwoPaths":
        return f"{two_paths.TRANSFORMER} with {two_paths.RESNET}"
    return f"MiT-{model.MIT.SIZE}" if model.BACKBONE.NAME == "MiT" else model.TIMM.NAME


def _scores(run: Path) -> dict[str, dict[str, float]]:
    """By test set."""
    if not (run / "results.json").is_file():
        return {}
    results = json.loads((run / "results.json").read_bytes())
    return {
        name: {
            key: round(value, 2)
            for key, value in results.get(name, results)["sem_seg"].items()
            if "IoU" in key
        }
        for name in results["run"]["datasets"]
    }


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
