"""Whole test frames as Detectron2's input dicts."""

from dataclasses import dataclass
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from eagle_d2.media import read_image
from eagle_d2.runtime.scale import WorkingScale

from .catalog import get_dataset


@dataclass
class _TestInputs(Dataset[list[dict[str, Any]]]):
    paths: list[str]
    view: str
    scale: WorkingScale

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> list[dict[str, Any]]:
        image = torch.from_numpy(read_image(self.paths[index]))
        height, width = image.shape[:2]
        record = {"file_name": self.paths[index], "height": height, "width": width}
        return [record | {"image": self.scale.apply(image), "view": self.view}]


def build_test_loader(cfg: CfgNode, name: str) -> DataLoader[list[dict[str, Any]]]:
    """This process's share of a data set, as batches of one Detectron2 input dict."""
    dataset = get_dataset(name)
    paths = [frame.image for frame in dataset.frames(labelled=True)]
    from_source_view = dataset.view == cfg.DATASETS.SOURCE_VIEW
    inputs = _TestInputs(
        paths[comm.get_rank() :: comm.get_world_size()],
        cfg.DATASETS.SOURCE_VIEW if from_source_view else cfg.DATASETS.TARGET_VIEW,
        WorkingScale(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST),
    )
    return DataLoader(inputs, batch_size=None, num_workers=cfg.DATALOADER.NUM_WORKERS)
