"""Scoring a model on a config's test sets."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.evaluation import inference_on_dataset
from detectron2.utils import comm

import eagle_d2
from eagle_d2.data import build_test_loader, scored_classes
from eagle_d2.evaluation import SegmentationEvaluator, write_report
from eagle_d2.modeling import Segmenter
from eagle_d2.storage import write_json


@dataclass
class Evaluation:
    """Only the main process gets the scores and evaluators."""

    scores: dict[str, Any]  # as Detectron2 nests them
    evaluators: dict[str, SegmentationEvaluator]  # by test set
    details: dict[str, Any]  # nested as the scores are
    provenance: dict[str, Any]

    def write_results(self, directory: Path) -> None:
        if comm.is_main_process():
            write_json(directory / "results.json", self.details | {"run": self.provenance})

    def write_report(self, directory: Path) -> None:
        if comm.is_main_process():
            facts = {key: self.provenance[key] for key in ("weights", "seed", "device")}
            if "best" in self.provenance:
                facts["best checkpoint"] = self.provenance["best"]["note"]
            sections = {name: own.section() for name, own in self.evaluators.items()}
            write_report(directory, sections, facts | self.provenance["versions"])


def evaluate(cfg: CfgNode, model: Segmenter, directory: Path, weights: str) -> Evaluation:
    """Write `results.json`, in which `weights` says what was scored.

    With several test sets, each has its own key and its own subfolder.
    """
    evaluation = score(cfg, model, directory, weights)
    evaluation.write_results(directory)
    return evaluation


def score(cfg: CfgNode, model: Segmenter, directory: Path, weights: str) -> Evaluation:
    """As `evaluate`, but it writes only the evaluators' own files."""
    scores, details, evaluators = {}, {}, {}
    several = len(cfg.DATASETS.TEST) > 1
    for name in cfg.DATASETS.TEST:
        evaluator = evaluators[name] = SegmentationEvaluator(
            name,
            scored_classes(cfg),
            directory / name if several else directory,
            cfg.TEST.SAVE_PREDICTIONS,
            cfg.DATASETS.UNSEEN,
        )
        loader = build_test_loader(cfg, name)
        if len(loader):
            scores[name] = inference_on_dataset(model, loader, evaluator)
        else:  # more processes than frames
            scores[name] = evaluator.evaluate()
        details[name] = {"sem_seg": evaluator.details()}
    if len(scores) == 1:
        (scores,), (details,) = scores.values(), details.values()
    provenance = {
        "datasets": cfg.DATASETS.TEST,
        "weights": weights,
        "seed": cfg.SEED,
        "device": f"{model.device}, {model.compute_dtype}",
        "versions": {"eagle_d2": eagle_d2.__version__}
        | {library: version(library) for library in ("torch", "detectron2", "timm")},
    }
    if not comm.is_main_process():
        return Evaluation({}, {}, {}, provenance)
    return Evaluation(scores, evaluators, details, provenance)
