"""Score an open model on names that it was not trained on, and print each name's IoU."""

import argparse
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eagle_d2 import DEFAULT_OPEN_MODEL
from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.classes import SIX_CLASSES, ClassSet, Vocabulary
from eagle_d2.data import Dataset, get_dataset
from eagle_d2.errors import InputError
from eagle_d2.runtime import Predictor

from .sites import STANFORD, SWISS, score_set, site_set


class Trial(NamedTuple):
    dataset: Dataset
    words: Mapping[str, str]  # what is asked for, by the labels' class
    absent: Sequence[str] = ()  # also asked for, so that they may steal pixels


def trials() -> dict[str, Trial]:
    stanford, uavid = site_set("stanford", STANFORD), get_dataset("uavid_small_dev")
    ground = ("road", "building", "tree", "terrain", "pavement")
    swiss = {
        "road": "road|pavement",
        "building": "roof",
        "car": "vehicle",
        "plants": "tree|crops",
        "unpaved": "bare soil|grass",
        "tracks": "railway",
    }
    synonyms = ("avenue", "housing", "auto", "treetops", "turf", "passer-by")
    return {
        "stanford": _trial(stanford, ground, ("road", "building", "tree", "grass", "pavement")),
        "german": _trial(stanford, ground, ("Straße", "Gebäude", "Baum", "Gras", "Gehweg")),
        "chinese": _trial(stanford, ground, ("道路", "建筑", "树", "草地", "人行道")),
        "swiss": Trial(site_set("swiss", SWISS), swiss),
        "synonyms": _trial(uavid, SIX_CLASSES, synonyms),
        "absent": _trial(uavid, SIX_CLASSES, SIX_CLASSES, ("snow", "boat", "cow", "vineyard")),
    }


def _trial(
    dataset: Dataset, classes: Sequence[str], words: Sequence[str], absent: Sequence[str] = ()
) -> Trial:
    return Trial(dataset, dict(zip(classes, words, strict=True)), absent)


def main(arguments: Sequence[str] | None = None) -> None:
    known = trials()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.names", description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_OPEN_MODEL, help="as for `predict`")
    parser.add_argument("--only", nargs="+", choices=known, default=list(known))
    parser.add_argument("--cache", action="store_true", help="keep the backbone's features on disk")
    options = parser.parse_args(arguments)
    reuse_freed_memory()
    print("| trial | mIoU | IoU of each name |\n|---|---|---|")
    for title in options.only:
        dataset, words, absent = known[title]
        asked = [*words.values(), *absent]
        classes = dict(zip(Vocabulary.parse(asked).names, words, strict=False))
        settings = {"TEST.CACHE_FEATURES": options.cache}
        predictor = Predictor(options.model, settings=settings, classes=asked)
        scores = score_set(predictor, dataset, ClassSet(tuple(words)), classes).scores
        each = ", ".join(f"{name} {scores.iou()[own]:.1f}" for name, own in classes.items())
        print(f"| {title} | {scores.mean_iou():.1f} | {each} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from error
