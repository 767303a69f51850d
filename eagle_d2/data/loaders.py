"""Whole test frames as Detectron2's input dicts."""

from typing import Any

from detectron2.config import CfgNode
from detectron2.data import MapDataset
from detectron2.utils import comm
from torch.utils.data import DataLoader

from .catalog import get_dataset
from .mappers import DroneViewMapper
from .mixture import scored_view
from .workers import worker_options


def build_test_loader(cfg: CfgNode, name: str) -> DataLoader[list[dict[str, Any]]]:
    """This process's share of a data set, as batches of one Detectron2 input dict."""
    frames, view = get_dataset(name).frames(labelled=True), scored_view(cfg, name)
    own = frames[comm.get_rank() :: comm.get_world_size()]
    records = [{"file_name": frame.image, "view": view} for frame in own]
    inputs = MapDataset(records, DroneViewMapper(cfg, is_train=False))
    return DataLoader(inputs, collate_fn=list, **worker_options(cfg.DATALOADER.NUM_WORKERS))
