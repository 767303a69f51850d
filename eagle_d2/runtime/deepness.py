"""A model as the QGIS plug-in Deepness loads it: ONNX, from square tiles to probabilities."""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .export import ExportCheck, write_checked
from .predictor import Predictor

_LARGEST_TILE = 512  # its tiles are held in QGIS's own memory


class _Tiles(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.network = predictor.network
        # (classes, channels): several of a closed set's classes may make up `other`.
        self.merging = F.one_hot(predictor.indices.long(), len(predictor.classes)).T.float()

    def forward(self, tiles: Tensor) -> Tensor:
        probabilities = self.network.predict_tiles(255 * tiles)
        merged = F.conv2d(probabilities, self.merging[..., None, None])
        return F.interpolate(merged, tiles.shape[-2:], mode="bilinear")


def tile_size(predictor: Predictor) -> int:
    fixed = predictor.network.fixed_size
    return fixed[0] if fixed else min(predictor.tiling.size or _LARGEST_TILE, _LARGEST_TILE)


def export_deepness(predictor: Predictor, frame: np.ndarray, path: Path) -> ExportCheck:
    """It takes (N, 3, S, S) from 0 to 1, and gives (N, C, S, S). The frame is for the check."""
    side = tile_size(predictor)
    image = torch.from_numpy(frame).permute(2, 0, 1)[None] / 255
    tile = F.interpolate(image, (side, side), mode="bilinear", antialias=True)
    facts = {
        "model_type": "Segmentor",
        "class_names": dict(enumerate(predictor.classes)),
        "resolution": round(100 * predictor.scale.pixel_metres, 4),
        "tiles_size": side,
        "tiles_overlap": max(round(100 * predictor.tiling.overlap), 10),
    }
    return write_checked(
        _Tiles(predictor),
        {"tiles": torch.cat([tile, tile.flip(3)])},
        "probabilities",
        {key: json.dumps(value) for key, value in facts.items()},
        path,
        any_batch=True,
    )
