"""EAGLE's cross-view constraint (Eq. 15).

For every source-target pair of the batch, the distance D_y between the two segmentations should
follow the distance D_x between the two images, and the distance D_p between the views' prompts.
"""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from eagle_d2.data import Batch, CropStream
from eagle_d2.distributed import computed_once, gather_rows
from eagle_d2.errors import InputError
from eagle_d2.geodesic import Euclidean, GeodesicFlow, Metric, StreamingPCA, principal_basis
from eagle_d2.modeling import Segmenter
from eagle_d2.networks.pixel_losses import check_labels, one_hot
from eagle_d2.storage import cached_tensors

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step

# Image vectors do not depend on the backbone, so that runs can share their subspaces.
_PIXEL_MEAN, _PIXEL_SPREAD = 114.0, 58.0


@ADAPTATION_REGISTRY.register()
class CrossView(AdaptationMethod):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.CROSS_VIEW.START)
        self.options = options = cfg.ADAPTATION.CROSS_VIEW
        self.size = tuple(options.VECTOR_SIZE or cfg.INPUT.CROP.SIZE)
        self.geodesic = options.METRIC == "geodesic"
        if self.geodesic and max(cfg.SOLVER.IMS_PER_BATCH, options.MEMORY_BANK) < 2:
            raise InputError(
                "One prediction spans no subspace. Raise SOLVER.IMS_PER_BATCH or "
                "ADAPTATION.CROSS_VIEW.MEMORY_BANK."
            )
        self.image_metric: Metric = Euclidean()
        self.source_label_basis: Tensor | None = None
        self._prompt_distance: tuple[list[Tensor], Tensor] | None = None  # after its embeddings
        self.memory_bank: Tensor | None = None  # (M, D) target predictions, oldest first

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        if self.geodesic:
            device = model.device
            self.image_metric = GeodesicFlow(
                self._subspace("source images", source, self.image_vectors, device),
                self._subspace("target images", target, self.image_vectors, device),
            )
            self.source_label_basis = self._subspace(
                "source labels",
                source,
                lambda batch: self.label_vectors(batch, len(model.classes)),
                device,
            )

    def prompt_distance(self, model: Segmenter) -> Tensor | None:
        """Without the view condition the views have the same prompts, and Eq. 6 is what is left."""
        prompts, views = model.prompts, (model.source_view, model.target_view)
        if prompts is None or not prompts.view_template:
            return None
        embeddings = [prompts.class_embeddings(view) for view in views]
        known = self._prompt_distance
        if known is None or any(map(operator.is_not, known[0], embeddings)):  # prompts may learn
            metric: Metric = Euclidean()
            if self.geodesic:
                rank = self.options.SUBSPACE_DIM
                metric = GeodesicFlow(
                    *(principal_basis(prompts.prompt_embeddings(view), rank) for view in views)
                )
            known = self._prompt_distance = (
                embeddings,
                metric.distance(*embeddings).diagonal().mean(),
            )
        return known[1]

    def losses(self, step: Step) -> dict[str, Tensor]:
        options = self.options
        image_distances = self.image_metric.distance(
            gather_rows(self.image_vectors(step.source)),
            gather_rows(self.image_vectors(step.target)),
        )
        if options.SOURCE_PREDICTION:
            source = self.prediction_vectors(step.source_probabilities, step.source)
        else:
            source = self.label_vectors(step.source, len(step.model.classes))
        target = gather_rows(self.prediction_vectors(step.target_probabilities, step.target))
        label_distances = self._label_metric(target.detach()).distance(gather_rows(source), target)

        image_error = image_distances - options.ALPHA * label_distances
        scalars = {
            "loss_geo_image": options.IMAGE_WEIGHT * image_error.square().mean(),
            "geo/D_x": image_distances.mean(),
            "geo/D_y": label_distances.mean(),
        }
        if (prompt_distance := self.prompt_distance(step.model)) is not None:
            prompt_error = prompt_distance - options.GAMMA * label_distances
            scalars["loss_geo_prompt"] = options.PROMPT_WEIGHT * prompt_error.square().mean()
            scalars["geo/D_p"] = prompt_distance
        return scalars

    def image_vectors(self, batch: Batch) -> Tensor:
        return ((self._pool(batch.images.float()) - _PIXEL_MEAN) / _PIXEL_SPREAD).flatten(1)

    def label_vectors(self, batch: Batch, class_count: int) -> Tensor:
        check_labels(batch.labels, class_count)
        return self._pool(one_hot(batch.labels, class_count)).flatten(1)

    def prediction_vectors(self, probabilities: Tensor, batch: Batch) -> Tensor:
        """Padded and ignored pixels are zero, as they are in `label_vectors`."""
        return (self._pool(probabilities) * self._pool(batch.valid[:, None].float())).flatten(1)

    def _pool(self, maps: Tensor) -> Tensor:
        if maps.shape[-2:] == self.size:
            return maps
        return F.interpolate(
            maps, self.size, mode="area" if maps.shape[-2] > self.size[0] else "bilinear"
        )

    def _label_metric(self, predictions: Tensor) -> Metric:
        if self.source_label_basis is None:
            return Euclidean()
        if not predictions.isfinite().all():
            return Euclidean()  # no SVD takes these; the trainer will name the loss that they spoil
        if self.options.MEMORY_BANK:
            earlier = [] if self.memory_bank is None else [self.memory_bank.to(predictions.device)]
            kept = max(self.options.MEMORY_BANK, len(predictions))
            predictions = self.memory_bank = torch.cat([*earlier, predictions])[-kept:]
        target_basis = principal_basis(predictions, self.options.SUBSPACE_DIM)
        return GeodesicFlow(self.source_label_basis, target_basis)

    def _subspace(
        self,
        name: str,
        stream: CropStream,
        vectors: Callable[[Batch], Tensor],
        device: torch.device,
    ) -> Tensor:
        """The PCA basis of one crop of each of the stream's frames."""
        stream = dataclasses.replace(
            stream, seed=(0,)
        )  # runs that differ only in SEED share the result
        rank = self.options.SUBSPACE_DIM

        def compute() -> dict[str, Tensor]:
            pca = StreamingPCA(rank)
            with tqdm(
                desc=f"PCA of {name}", total=len(stream.frames), leave=False, disable=None
            ) as bar:
                for batch in stream.one_epoch(batch_size=16):
                    pca.update(vectors(batch.to(device)))
                    bar.update(len(batch.images))
            return {"basis": pca.basis()}

        key = (name, stream.cache_key(), self.size, rank)
        basis = computed_once(lambda: cached_tensors("subspaces", key, compute)["basis"])
        if not basis.numel():
            raise InputError(f"The {name} span no subspace: it takes two frames that differ.")
        return basis.to(device)

    def get_extra_state(self) -> dict[str, Any]:
        return {"memory_bank": self.memory_bank}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.memory_bank = state["memory_bank"]
