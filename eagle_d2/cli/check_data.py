"""Read every file of a data set, count the pixels of each class, and name the bad files."""

import argparse
import dataclasses
import json
from collections import Counter
from typing import TYPE_CHECKING

from eagle_d2.errors import InputError

if TYPE_CHECKING:
    from eagle_d2.data import DatasetReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dataset", metavar="NAME", help="such as gta5_train")
    parser.add_argument(
        "--config-file",
        metavar="FILE",
        help="use its classes and, without --dataset, its data sets",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def execute(options: argparse.Namespace) -> int:
    from eagle_d2.classes import ClassSet
    from eagle_d2.data import check_dataset, get_dataset, scored_classes

    if not (options.dataset or options.config_file):
        raise InputError("Give --dataset or --config-file.")
    classes, labelled = ClassSet(), {}
    if options.config_file:
        from eagle_d2.config import load_config

        cfg = load_config(options.config_file)
        classes = scored_classes(cfg)
        labelled = dict.fromkeys(cfg.DATASETS.TARGET, False)
        labelled |= dict.fromkeys((*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST), True)
    if options.dataset:
        labelled = {options.dataset: get_dataset(options.dataset).has_labels}

    reports = {name: check_dataset(name, classes, labelled[name]) for name in labelled}
    if options.json:
        content = {name: dataclasses.asdict(report) for name, report in reports.items()}
        print(json.dumps(content[options.dataset] if options.dataset else content, indent=2))
    else:
        print("\n\n".join(_describe(name, report) for name, report in reports.items()))
    if any(report.problems for report in reports.values()):
        return 1
    if not options.dataset:
        from eagle_d2.engine.data_check import check_classes

        for key in filter(cfg.DATASETS.get, ("TRAIN", "TEST")):
            counts = (Counter(reports[name].pixels) for name in cfg.DATASETS[key])
            check_classes(cfg, key, sum(counts, Counter()))
    return 0


def _describe(name: str, report: DatasetReport) -> str:
    lines = [f"{name}: {report.images} images"]
    if total := sum(report.pixels.values()):
        width = max(map(len, report.pixels))
        lines += [
            f"  {category:{width}} {count:15,d} {count / total:7.2%}"
            + ("" if count or category == "ignore" else "  warning: no labelled pixel")
            for category, count in report.pixels.items()
        ]
    if report.skipped:
        lines.append(f"  skipped: {len(report.skipped)} files that are bad in every download")
    return "\n".join(lines + [f"  bad: {problem}" for problem in report.problems])
