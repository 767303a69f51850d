"""EAGLE's cross-view constraint between regions. This form is ours; `CrossView` is the paper's.

x is a region's features in a frozen encoder, and y its class probabilities. A drone region should
resemble the regions of a street bank in y as it does in x, and as its class does in the prompts.
"""

import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.data import Batch, CropStream
from eagle_d2.distributed import sum_over_processes
from eagle_d2.geodesic import Cosine, GeodesicFlow, Metric, principal_basis
from eagle_d2.modeling import Segmenter
from eagle_d2.networks.pixel_losses import one_hot, resized, resized_labels

from .method import ADAPTATION_REGISTRY, AdaptationMethod, Step
from .parts.regions import Bank, RegionEncoder, drone_regions, street_bank
from .parts.relation import Judge, LinearProbe, Relation, best_temperature
from .parts.smoothing import smooth_along_edges

_SMOOTHED_STRIDE = 2  # pixels of a crop for each cell that is smoothed
_DRONE_CROPS = 0.25  # for each street crop; a subspace needs fewer than rare classes do


@ADAPTATION_REGISTRY.register()
class RegionCrossView(AdaptationMethod):
    encoder: RegionEncoder
    judge: Judge

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg.ADAPTATION.REGIONS.START)
        self.options = options = cfg.ADAPTATION.REGIONS
        self._weights = options.ENCODER_WEIGHTS
        if (options.ENCODER, self._weights) == (cfg.MODEL.TIMM.NAME, "pretrained"):
            self._weights = cfg.MODEL.TIMM.WEIGHTS  # an offline user has named its file there
        self._prompt_votes: tuple[list[Tensor], Tensor] | None = None  # after its embeddings

    def prepare(self, model: Segmenter, source: CropStream, target: CropStream) -> None:
        options, self._target = self.options, target
        self.encoder = RegionEncoder(
            options.ENCODER, self._weights, options.SIZE, model.device, model.compute_dtype
        )
        bank = street_bank(self.encoder, source, options.CROPS, options.BANK_SIZE)
        bank = Bank(*(part.to(model.device) for part in bank))
        if options.METRIC == "probe":
            self.judge = LinearProbe(bank)
            return
        crops = max(round(options.CROPS * _DRONE_CROPS), 1)
        drone = drone_regions(self.encoder, target, crops, len(bank.features)).to(model.device)
        self.judge = Relation.fitted(self._metric(bank.features, drone), bank)

    def losses(self, step: Step) -> dict[str, Tensor]:
        predicted = step.target_probabilities
        votes = self.votes(step.target, predicted)
        surprise = -(votes * predicted.clamp(min=1e-8).log()).sum(1).mean()
        shown = votes.sum(1)
        agreement = (shown * (votes.argmax(1) == predicted.argmax(1))).sum() / shown.sum().clamp(1)
        scalars = {"loss_regions": self.options.WEIGHT * surprise, "regions/agreement": agreement}
        if (prompt_votes := self.prompt_votes(step.model)) is not None:
            scalars["loss_region_prompts"] = self.options.PROMPT_WEIGHT * _by_class(
                predicted, votes, prompt_votes
            )
        return scalars

    @torch.no_grad()
    def votes(self, batch: Batch, like: Tensor) -> Tensor:
        """(B, C, h, w): the classes that D_x implies, at the size of a map. Zero on padding."""
        votes = self.judge(self.encoder(batch.images, self._target.recurs)).permute(0, 3, 1, 2)
        if steps := self.options.SMOOTHING_STEPS:  # a region is a square, and objects are not
            size = [length // _SMOOTHED_STRIDE for length in batch.images.shape[2:]]
            votes = F.interpolate(votes.contiguous(), size, mode="bilinear")
            votes = smooth_along_edges(votes, batch.images, steps)
        votes = resized(votes, like)
        if isinstance(self.judge, LinearProbe):
            votes = one_hot(votes.argmax(1), votes.shape[1])
        return votes * resized_labels(batch.valid.float(), like)[:, None]

    def prompt_votes(self, model: Segmenter) -> Tensor | None:
        """(C, C): a softmax of -D_p / τ from each class's drone prompt to every street prompt.

        Its τ makes it most like the bank's own confusion. None without the view condition.
        """
        prompts, views = model.prompts, (model.target_view, model.source_view)
        if prompts is None or not prompts.view_template or not isinstance(self.judge, Relation):
            return None
        embeddings = [prompts.class_embeddings(view) for view in views]
        known = self._prompt_votes
        if known is None or known[0][0] is not embeddings[0]:  # prompts may learn
            metric = self._metric(*map(prompts.prompt_embeddings, views))
            distances = metric.distance(*embeddings)
            temperature = best_temperature(
                lambda at: (distances / -at).softmax(1), self.judge.confusion
            )
            known = self._prompt_votes = embeddings, (distances / -temperature).softmax(1)
        return known[1]

    def _metric(self, first: Tensor, second: Tensor) -> Metric:
        """Between two views, from samples (M, D) of each."""
        rank = self.options.SUBSPACE_DIM
        if self.options.METRIC == "geodesic":
            return GeodesicFlow(principal_basis(first, rank), principal_basis(second, rank))
        if self.options.METRIC == "joint_pca":
            return Cosine(principal_basis(torch.cat([first, second]), rank))
        return Cosine()


def _by_class(predicted: Tensor, votes: Tensor, wanted: Tensor) -> Tensor:
    """The cross-entropy of each class's mean prediction with its row of `wanted`, by its area."""
    sums = sum_over_processes(torch.einsum("bchw,bkhw->ck", votes, predicted))
    areas = sums.detach().sum(1, keepdim=True)
    means = (sums / areas.clamp(min=1e-6)).clamp(min=1e-8)
    return -(areas * wanted * means.log()).sum() / areas.sum().clamp(min=1e-6)
