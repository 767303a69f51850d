"""Adapting a trained model to a user's unlabelled footage, with no config to write."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.engine.hooks import CallbackHook
from detectron2.modeling import META_ARCH_REGISTRY
from PIL import Image
from tqdm import tqdm

from eagle_d2.adaptation.distillation import Teacher
from eagle_d2.classes import same_names
from eagle_d2.data import get_dataset, trained_classes
from eagle_d2.errors import InputError
from eagle_d2.media import read_image
from eagle_d2.model_zoo import config_of
from eagle_d2.model_zoo.release import release
from eagle_d2.networks.batch_norm import live_batch_norms
from eagle_d2.runtime import Predictor, Weights, read_weights
from eagle_d2.runtime.checkpoint_format import FINAL_NAME
from eagle_d2.runtime.release_format import write_release
from eagle_d2.runtime.scale import AS_FRAME
from eagle_d2.runtime.zoo import get_checkpoint_url
from eagle_d2.storage import atomic_path, write_text

from .adapt_check import Masks, Verdict, by_mirror, by_teacher
from .adapt_frames import save_frames, split_frames
from .data_check import check_data
from .trainer import Trainer

MOST_STEPS = 300
_STEPS_A_FRAME = 10  # more would make it forget all but those few frames
_FOOTAGE = "own_footage"
_BACKBONE_FILE = "MODEL.TIMM.WEIGHTS"
_DOWNLOADS = (_BACKBONE_FILE, "MODEL.PROMPTS.CLIP_WEIGHTS")


def adapt(
    model: str,
    targets: Sequence[Path],
    destination: Path,
    scratch: Path,
    settings: Mapping[str, Any],
) -> Verdict:
    """Train in `scratch`. `destination` gets the result if it has helped, or else the original."""
    weights, scratch = read_weights(model), scratch.absolute()
    overrides = _recipe(weights) | {
        "MODEL.WEIGHTS": str(weights.path),
        "DATASETS.CUSTOM": [{"NAME": _FOOTAGE, "IMAGES": str(scratch / "frames")}],
        "DATASETS.TARGET": (_FOOTAGE,),
        "DATASETS.TARGET_OPTIONS": [],
        "DATASETS.TEST": (),
        "OUTPUT_DIR": str(scratch / "run"),
        **settings,
    }
    if weights.backbone_checksum is None and not weights.settings["MODEL.TIMM.FROZEN"]:
        overrides[_BACKBONE_FILE] = "random"  # they are replaced, so a file is for its teacher
    cfg = config_of(weights, overrides)
    if not same_names(trained_classes(cfg).names, weights.classes):
        raise InputError("Adapting keeps a model's classes. For others, fine-tune it with `train`.")

    frames = save_frames(targets, scratch / "footage", max(cfg.INPUT.MIN_SIZE_TARGET))
    trained = scratch / destination.name
    if len(frames) < 2:
        verdict = Verdict(False, "It takes two frames: one to learn from, and one to check on.")
    else:
        is_student = "Distillation" in cfg.ADAPTATION.METHODS
        learned, held_out = split_frames(frames, is_student and cfg.ADAPTATION.DISTILLATION.FRAMES)
        (scratch / "frames").mkdir()
        learned = [path.rename(scratch / "frames" / path.name) for path in learned]
        steps = min(_STEPS_A_FRAME * len(learned), MOST_STEPS)
        cfg = config_of(weights, {"SOLVER.MAX_ITER": steps} | overrides)
        taught = _teacher_masks(cfg, settings, learned, held_out) if is_student else None
        _train(cfg)
        release(scratch / "run", trained)
        local = {key: settings[key] for key in _DOWNLOADS if key in settings}
        local["MODEL.DEVICE"] = cfg.MODEL.DEVICE
        verdict = _compare(weights.path, trained, local, held_out, taught)
    _publish(trained if verdict.helped else weights, destination, verdict)
    return verdict


def _recipe(weights: Weights) -> dict[str, Any]:
    """A student goes on learning from its teacher, if that is here. Any other teaches itself."""
    trained = config_of(weights)
    if not META_ARCH_REGISTRY.get(trained.MODEL.META_ARCHITECTURE).learns:
        raise InputError(f"{weights.name} has no trained part, so it cannot be adapted.")
    source = trained.DATASETS.TRAIN if _on_disk(trained.DATASETS.TRAIN) else ()
    recipe = {
        "DATASETS.TRAIN": source,
        "INPUT.PASTE.FROM": trained.INPUT.PASTE.FROM if _on_disk(trained.INPUT.PASTE.FROM) else (),
        "SOLVER.WARMUP_ITERS": 20,
        "SOLVER.BASE_LR": trained.SOLVER.BASE_LR / 4,
        "MODEL.FREESEG.PROMPT_STAGE": 0.0,  # its prompts have been learned
    }
    if "Distillation" in trained.ADAPTATION.METHODS and _has_teacher(trained):
        # It has no frozen part to keep what it knows, so it takes smaller steps.
        rate = trained.SOLVER.BASE_LR / 20
        return recipe | {"ADAPTATION.DISTILLATION.FRAMES": 40, "SOLVER.BASE_LR": rate}
    return recipe | {
        "ADAPTATION.METHODS": ("SelfTraining",),
        "ADAPTATION.SELF_TRAINING.START": 0.0,
        "DATALOADER.CROP_POOL": min(trained.DATALOADER.CROP_POOL, 600),
        # With no labels to hold it, a teacher that follows the student drifts with it.
        "ADAPTATION.SELF_TRAINING.MOMENTUM": trained.ADAPTATION.SELF_TRAINING.MOMENTUM
        if source
        else 1.0,
    }


def _has_teacher(student: CfgNode) -> bool:
    teacher = student.ADAPTATION.DISTILLATION.TEACHER
    try:
        return Path(teacher).exists() or bool(get_checkpoint_url(teacher))
    except InputError:  # nor is it in the zoo
        return False


def _on_disk(datasets: Sequence[str]) -> bool:
    try:
        return all(get_dataset(name).frames(labelled=True) for name in set(datasets))
    except InputError:
        return False


def _teacher_masks(
    cfg: CfgNode, settings: Mapping[str, Any], learned: list[Path], held_out: list[Path]
) -> Masks:
    """Of the held-out frames. Training finds those of the others in the cache."""
    own_file = settings.get(_BACKBONE_FILE) == cfg.MODEL.TIMM.WEIGHTS
    teacher = Teacher(cfg, None if own_file else settings.get(_BACKBONE_FILE))
    masks = teacher.masks([str(path) for path in (*held_out, *learned)])
    return [np.asarray(Image.open(path)) for path in masks[: len(held_out)]]


def _train(cfg: CfgNode) -> None:
    """With the batch norms' statistics as they are. Those of one site would fit no other."""
    check_data(cfg, training=True)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=False)
    write_text(Path(cfg.OUTPUT_DIR) / "config.yaml", cfg.dump())
    start = [weight.detach().clone() for weight in trainer.model.parameters()]
    norms = [*map(trainer.model.get_submodule, live_batch_norms(trainer.model.train()))]
    with tqdm(total=cfg.SOLVER.MAX_ITER, desc="Adapting", leave=False, disable=None) as progress:
        hook = CallbackHook(
            before_step=lambda _: [norm.eval() for norm in norms],
            after_step=lambda _: progress.update(),
        )
        trainer.register_hooks([hook])
        trainer.train()
    if not cfg.MODEL.TIMM.FROZEN:
        # No frozen part keeps what it knew. Halfway back, most of the gain stays and most of the
        # loss at other sites goes.
        for weight, earlier in zip(trainer.model.parameters(), start, strict=True):
            weight.detach().lerp_(earlier, 0.5)
        trainer.save(Path(cfg.OUTPUT_DIR) / FINAL_NAME)


def _compare(
    old: Path, new: Path, settings: Mapping[str, Any], frames: list[Path], taught: Masks | None
) -> Verdict:
    def masks(model: Path) -> tuple[Masks, Masks]:
        predictor, plain, mirrored = Predictor(model, AS_FRAME, settings), [], []
        for image in map(read_image, tqdm(frames, "Checking", leave=False, disable=None)):
            plain.append(predictor(image))
            if taught is None:
                mirrored.append(predictor(image[:, ::-1])[:, ::-1])
        return plain, mirrored

    before, after = masks(old), masks(new)
    return by_mirror(before, after) if taught is None else by_teacher(taught, before[0], after[0])


def _publish(model: Path | Weights, destination: Path, verdict: Verdict) -> None:
    """A released file with its card, or weights that have stayed as they were."""
    if isinstance(model, Path):
        card = model.with_suffix(".md").read_text(encoding="utf-8")
        with atomic_path(destination) as partial:
            shutil.copyfile(model, partial)
    else:
        card = "# Not adapted\n\nThis file holds the weights that `eagle-d2 adapt` was given.\n"
        public = {"backbone": model.backbone_checksum, "clip": model.clip_checksum}
        description = {"classes": model.classes, "settings": model.settings, "scores": {}}
        write_release(destination, model.tensors, description | {"public_checksums": public})
    write_text(destination.with_suffix(".md"), f"{card}\n## Adapting\n\n{verdict.measured}\n")
