"""The AST latents of a stream's frames, and each target frame's farthest source frame."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from eagle_d2.data import CropStream
from eagle_d2.errors import InputError
from eagle_d2.modeling import Segmenter
from eagle_d2.networks.backbones import Styles
from eagle_d2.networks.backbones.backbone import backbones_of
from eagle_d2.storage import cache_directory

from .survey import survey

_BLOCK = 512  # frames of each side that are compared at once


def transforms_of(model: Segmenter) -> Any:
    transforms = next((part.ast for part in backbones_of(model) if part.ast is not None), None)
    if transforms is None:
        raise InputError("AST needs a timm backbone, and MODEL.AST.SIM_LAYER or NORM_LAYER.")
    return transforms


def style_latents(model: Segmenter, stream: CropStream, role: str) -> Iterator[Tensor]:
    """(B, channels, latent) on the CPU, batch by batch, of one crop of each frame."""
    coder = transforms_of(model).coders[role]
    spectra: dict[str, list[Tensor]] = {}
    for _ in survey(model, stream, model.target_view, lambda *_: None, Styles(spectra=spectra)):
        yield coder.encode(torch.cat(spectra[role])).cpu()
        spectra.clear()


def mine_partners(
    targets: Iterable[Tensor],
    sources: Iterable[Tensor],
    candidates: int,
    random: np.random.Generator,
) -> np.ndarray:
    """For each target, the farthest of all sources, or of a random group of `candidates` of them.

    The latents wait on disk, so memory does not grow with the number of frames.
    """
    cache_directory().mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryFile(dir=cache_directory()) as target_file,
        tempfile.TemporaryFile(dir=cache_directory()) as source_file,
    ):
        target, source = _spilled(targets, target_file), _spilled(sources, source_file)
        groups = max(len(source) // candidates, 1) if candidates else 1
        partners = np.zeros(len(target), np.int64)
        for group, members in zip(
            np.array_split(random.permutation(len(source)), groups),
            np.array_split(random.permutation(len(target)), groups),
            strict=True,
        ):
            for block in _blocks(members):
                partners[block] = _farthest(torch.from_numpy(target[block]), source, group)
        return partners


def _farthest(targets: Tensor, source: np.ndarray, group: np.ndarray) -> np.ndarray:
    largest, partners = np.full(len(targets), -1.0), np.zeros(len(targets), np.int64)
    for block in _blocks(group):
        distances, indices = torch.cdist(targets, torch.from_numpy(source[block])).max(1)
        partners = np.where(distances.numpy() > largest, block[indices.numpy()], partners)
        largest = np.maximum(largest, distances.numpy())
    return partners


def _blocks(indices: np.ndarray) -> list[np.ndarray]:
    return [indices[start : start + _BLOCK] for start in range(0, len(indices), _BLOCK)]


def _spilled(batches: Iterable[Tensor], file: IO[bytes]) -> np.ndarray:
    count = 0
    for batch in batches:
        file.write(batch.float().numpy().tobytes())
        count += len(batch)
    file.flush()
    return np.memmap(file, np.float32, "r").reshape(count, -1)
