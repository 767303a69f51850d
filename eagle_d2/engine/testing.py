"""Scoring a model on a config's test sets."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.evaluation import inference_on_dataset
from detectron2.utils import comm

import eagle_d2
from eagle_d2.data import build_test_loader
from eagle_d2.evaluation import SegmentationEvaluator
from eagle_d2.modeling import Segmenter
from eagle_d2.storage import write_json


def evaluate(cfg: CfgNode, model: Segmenter, directory: Path, weights: str) -> dict[str, Any]:
    """Write `results.json`, and return the scores as Detectron2 nests them.

    `weights` says in the results what was scored. With several test sets, each has its own key
    and its own subfolder.
    """
    results, details = {}, {}
    several = len(cfg.DATASETS.TEST) > 1
    for name in cfg.DATASETS.TEST:
        evaluator = SegmentationEvaluator(
            name,
            model.classes,
            directory / name if several else directory,
            cfg.TEST.SAVE_PREDICTIONS,
        )
        loader = build_test_loader(cfg, name)
        if len(loader):
            results[name] = inference_on_dataset(model, loader, evaluator)
        else:  # more processes than frames
            results[name] = evaluator.evaluate()
        details[name] = {"sem_seg": evaluator.details()}
    if not several:
        (results,), (details,) = results.values(), details.values()
    if not comm.is_main_process():
        return {}
    provenance = {
        "datasets": cfg.DATASETS.TEST,
        "weights": weights,
        "seed": cfg.SEED,
        "device": f"{model.device}, {model.compute_dtype}",
        "versions": {"eagle_d2": eagle_d2.__version__}
        | {library: version(library) for library in ("torch", "detectron2", "timm")},
    }
    write_json(directory / "results.json", details | {"run": provenance})
    return results
