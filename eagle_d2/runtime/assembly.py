"""Which settings give which constructor arguments, for weights files and configs alike.

A key's last part, in lower case, is the keyword: MODEL.DETAIL_NET.HIDDEN_DIM is `hidden_dim`.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from torch import nn

from eagle_d2 import networks
from eagle_d2.classes import ClassSet, Vocabulary
from eagle_d2.networks import Network, Wording, backbones
from eagle_d2.networks.backbones import Backbone
from eagle_d2.networks.backbones.amplitude import AmplitudeOptions
from eagle_d2.networks.clip import Clip, Embedder, SigLIP
from eagle_d2.networks.mask2former import MaskCriterion
from eagle_d2.networks.pretrained import WithoutRandomStart

from .settings import Settings

_NETWORKS: dict[type[Network], tuple[str, ...]] = {
    networks.FreeSeg: ("MASK_FORMER", "FREESEG"),
    networks.EAGLE: ("MASK_FORMER",),
    networks.OpenDetailNet: ("DETAIL_NET",),
    networks.NamingNet: ("DETAIL_NET",),
    networks.AdvisedNet: ("DETAIL_NET",),
    networks.TaughtNet: ("DETAIL_NET", "TAUGHT"),
    networks.DetailNet: ("DETAIL_NET",),
    networks.DeepLabV2: ("DEEPLAB",),
    networks.DAFormer: ("DAFORMER",),
    networks.DenseCLIP: ("DENSE_CLIP",),
    networks.ZeroShotCLIP: (),
}  # each with its sections of MODEL, and before its base class
_BACKBONES = (
    backbones.TimmBackbone, backbones.TimmStages, backbones.TwoPaths, backbones.MiT,
    backbones.ClipBackbone,
)  # fmt: skip
_LOSS_KEYS = (
    "class_weight", "mask_weight", "dice_weight", "num_points", "uncertain_point_share",
    "focal_loss",
)  # fmt: skip


def build_network(settings: Settings) -> Network | None:
    """For weights to be loaded into.

    None if the network or its backbone is one that only Detectron2's registries know.
    """
    network = _named(_NETWORKS, settings["MODEL.META_ARCHITECTURE"])
    backbone = _named(_BACKBONES, settings["MODEL.BACKBONE.NAME"])
    if network is None or backbone is None:
        return None

    def build_backbone() -> nn.Module:
        all_loaded = issubclass(backbone, backbones.TimmStages | backbones.TwoPaths)
        with WithoutRandomStart() if all_loaded else nullcontext():
            return backbone(**backbone_arguments(backbone, settings))

    arguments = network_arguments(network, settings, build_backbone)
    return network(**arguments).to(settings["MODEL.DEVICE"])


def network_arguments(
    network: type[Network], settings: Settings, build_backbone: Callable[[], nn.Module]
) -> dict[str, Any]:
    """For a user's own subclass of `Network`, only those of the base class."""
    scored = ClassSet(tuple(settings["DATASETS.CLASSES"]), settings["DATASETS.ADD_OTHER"])
    vocabulary = Vocabulary.of(scored.names)
    if words := settings["TEST.CLASS_WORDS"]:
        vocabulary = Vocabulary.parse(words, "TEST.CLASS_WORDS")
        vocabulary = vocabulary if network.multilingual else vocabulary.in_english(scored.names)
    arguments = {
        "classes": scored.withholding(
            settings["DATASETS.UNSEEN"], settings["DATASETS.UNSEEN_NAMES_KNOWN"]
        ),
        "vocabulary": vocabulary,
        "source_view": settings["DATASETS.SOURCE_VIEW"],
        "target_view": settings["DATASETS.TARGET_VIEW"],
        "polar": settings["TEST.POLAR"],
        "caches_tiles": settings["TEST.CACHE_FEATURES"],
        "mixed_precision": settings["SOLVER.AMP.ENABLED"],
        "micro_batch": settings["SOLVER.MICRO_BATCH"],
    }
    kind = next((kind for kind in _NETWORKS if issubclass(network, kind)), None)
    if kind is None:
        return arguments
    for section in _NETWORKS[kind]:
        arguments |= _section(settings, section)
    prompted = kind is networks.EAGLE and settings["MODEL.PROMPTS.ENABLED"]
    if prompted or kind.open_vocabulary or kind is networks.AdvisedNet:
        arguments["wording"] = build_wording(settings, SigLIP if kind.multilingual else Clip)
    if issubclass(kind, networks.EAGLE):
        arguments["criterion"] = MaskCriterion(*(arguments.pop(key) for key in _LOSS_KEYS))
        arguments["interaction_dim"] = settings["MODEL.PROMPTS.INTERACTION_DIM"]
    if kind not in (networks.DenseCLIP, networks.ZeroShotCLIP):  # these see through CLIP
        arguments["backbone"] = build_backbone()
    return arguments


def backbone_arguments(backbone: type[Backbone], settings: Settings) -> dict[str, Any]:
    if issubclass(backbone, backbones.MiT):
        return _section(settings, "MIT")
    if issubclass(backbone, backbones.ClipBackbone):
        return {"clip": build_wording(settings).clip}
    if issubclass(backbone, backbones.TwoPaths):
        return {"weights": settings["MODEL.TIMM.WEIGHTS"]}
    arguments = _section(settings, "TIMM")
    del arguments["cache_features"]  # each forward pass is told whether its images recur
    if not issubclass(backbone, backbones.TimmBackbone):
        del arguments["pyramid_channels"]
    ast = AmplitudeOptions(tuple(settings["INPUT.CROP.SIZE"]), **_section(settings, "AST"))
    return arguments | {"ast": ast if ast.sim_layer or ast.norm_layer else None}


def build_wording(settings: Settings, embedder: type[Embedder] = Clip) -> Wording[Any]:
    prompts = _section(settings, "PROMPTS")
    return Wording(
        embedder(prompts["clip_model"], prompts["clip_weights"], prompts["clip_checksum"]),
        tuple(prompts["templates"]),
        prompts["view_template"] if prompts["view_condition"] else "",
    )


def _section(settings: Settings, name: str) -> dict[str, Any]:
    prefix = f"MODEL.{name}."
    return {
        key.removeprefix(prefix).lower(): value
        for key, value in settings.items()
        if key.startswith(prefix)
    }


def _named(kinds: Any, name: str) -> Any:
    return next((kind for kind in kinds if kind.__name__ == name), None)
