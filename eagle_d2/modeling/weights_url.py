"""Released weights for `DetectionCheckpointer`, which reads only what `torch.save` wrote."""

from collections import OrderedDict
from functools import partial
from typing import Any

import torch
from detectron2.utils.file_io import PathHandler, PathManager

from eagle_d2.runtime import read_weights
from eagle_d2.runtime.zoo import SCHEME
from eagle_d2.storage import cached_file, files_digest


class WeightsHandler(PathHandler):
    """Turns `eagle-d2://` and a zoo name or a file into a cached copy of its tensors."""

    def _get_supported_prefixes(self) -> list[str]:
        return [SCHEME]

    def _get_local_path(self, path: str, *options: Any, **others: Any) -> str:
        weights = read_weights(path)
        described = {"backbone_checksum": weights.backbone_checksum, "classes": weights.classes}
        state: Any = OrderedDict(weights.tensors)
        state._metadata = {"": described}
        key = (files_digest([str(weights.path)]), described)
        return str(cached_file("checkpoints", key, ".pth", partial(torch.save, {"model": state})))

    def _open(self, path: str, mode: str = "rb", *options: Any, **others: Any) -> Any:
        return PathManager.open(self._get_local_path(path), mode)


PathManager.register_handler(WeightsHandler())
