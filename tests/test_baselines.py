"""Each baseline's defining computation, against values worked out another way."""

import itertools
import math

import numpy as np
import pytest
import scipy.linalg
import torch
from detectron2.utils.events import EventStorage
from torch.nn import functional as F
from torch.testing import assert_close

from eagle_d2.adaptation import (
    ADAPTATION_REGISTRY,
    Step,
    bimal,
    crovia,
    dada,
    daformer,
    mic,
    proda,
    sac,
)
from eagle_d2.adaptation.parts.flow import Flow, negative_log_likelihood
from eagle_d2.adaptation.parts.perturbations import class_mix_masks, mask_blocks
from eagle_d2.classes import IGNORE
from eagle_d2.data import Batch
from eagle_d2.data.samplers import ClassImportance, RareClasses
from eagle_d2.engine import Trainer, run

from .helpers import DEEPLAB, DETAIL_NET, METHOD_NEEDS, configure, logged_metrics

METHODS = [name for name, _ in ADAPTATION_REGISTRY if name != "Distillation"]


def prepared(config_file, name, overrides=None):
    """The method, and a step in which the network has no randomness."""
    settings = DETAIL_NET | METHOD_NEEDS.get(name, {}) | {"ADAPTATION.METHODS": (name,)}
    trainer = Trainer(configure(config_file, settings | (overrides or {})))
    method, streams = trainer.methods[name], (trainer.source, trainer.target)
    method.prepare(trainer.model.eval(), *streams)
    method.before_step(trainer.model, *streams, 0.55)
    return method, Step(trainer.model, *(next(stream.batches(4)) for stream in streams), 0.55)


def nearest(labels, like):
    return F.interpolate(labels[:, None].float(), like.shape[-2:], mode="nearest-exact")[
        :, 0
    ].long()


def errors(probabilities, labels):
    return F.cross_entropy(
        probabilities.log(), nearest(labels, probabilities), ignore_index=IGNORE, reduction="none"
    )


def reaches(loss, module):
    learning = [part for part in module.parameters() if part.requires_grad]
    gradients = torch.autograd.grad(loss, learning, retain_graph=True, allow_unused=True)
    return any(gradient is not None and gradient.any() for gradient in gradients)


def test_advent_fools_a_discriminator_of_self_information(config_file):
    method, step = prepared(config_file, "AdvEnt")
    source, target = (
        method.discriminators[0].layers(
            F.interpolate(torch.special.entr(p) / math.log(3), (64, 64), mode="bilinear")
        )
        for p in (step.source_probabilities, step.target_probabilities)
    )

    def bce(logits, label):
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))

    losses = method.losses(step)
    assert_close(losses["loss_adversarial"], 0.001 * bce(target, 0))
    assert_close(losses["loss_discriminator"], (bce(source, 0) + bce(target, 1)) / 2)
    trained = [[reaches(loss, part) for part in (step.model, method)] for loss in losses.values()]
    assert trained == [[True, False], [False, True]]


def test_minent_and_the_second_head(config_file):
    method, step = prepared(
        config_file, "AdvEnt", DEEPLAB | {"ADAPTATION.ADVENT.ADVERSARIAL": False}
    )
    step.target.labels.zero_()
    entropies = [
        torch.distributions.Categorical(logits=step.target_outputs[head].movedim(1, -1))
        .entropy()
        .mean()
        / math.log(3)
        for head in ("logits", "auxiliary_logits")
    ]
    assert_close(list(method.losses(step).values()), [0.001 * entropies[0], 0.0002 * entropies[1]])


def test_dada_crops_depth_with_its_image_and_uses_berhu(config_file):
    assert_close(dada.reverse_huber(torch.tensor([1.0, -2, 4, -10])), torch.tensor([1, 2, 5, 26.0]))
    method, step = prepared(config_file, "DADA", {"INPUT.ROTATION": 90.0})
    source = step.source
    assert_close(source.depth[source.valid], 500 + 900.0 * source.labels[source.valid])
    step.source_outputs["inverse_depth"] = 2**16 / (source.depth[:, None] + 1) + 2
    assert method.early_losses(step)["loss_depth"].item() == pytest.approx(0.001 * 5.2, rel=1e-3)
    step.target_outputs["inverse_depth"] = torch.full((4, 1, 2, 2), 7.0)
    read = method.maps(step.target_outputs, step.target_probabilities)[0]
    assert_close(read, 7 * torch.special.entr(step.target_probabilities) / math.log(3))


def test_the_flows_determinant_is_its_jacobians_and_it_learns_a_density(config_file):
    flow = Flow(configure(config_file, {"ADAPTATION.FLOW.SIZE": 4}), 2)
    likely = F.one_hot(torch.zeros(8, 4, 4).long(), 2).movedim(-1, 1).float()
    optimizer = torch.optim.Adam(flow.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        flow.fitting_loss(likely).backward()
        optimizer.step()
    seen, unseen = (negative_log_likelihood(*flow(maps))[0] for maps in (likely, likely.flip(1)))
    assert seen + 30 < unseen

    def flat(maps):
        return torch.cat([latent.flatten() for latent in flow(maps)[0]])

    maps = torch.rand(1, 2, 4, 4)
    jacobian = torch.autograd.functional.jacobian(flat, maps).view(32, 32)
    expected = flat(maps).square().sum() / 2 - jacobian.double().slogdet().logabsdet
    assert negative_log_likelihood(*flow(maps)).item() == pytest.approx(expected.item(), rel=1e-3)


def test_bimal_scores_predictions_under_a_fixed_flow(config_file):
    method, step = prepared(config_file, "BiMaL")
    step.target.labels.zero_()
    losses = method.losses(step)
    # A new flow only permutes its input.
    pooled = F.interpolate(step.target_probabilities, (16, 16), mode="bilinear", antialias=True)
    assert_close(losses["loss_likelihood"], 5e-4 * pooled.square().sum() / 2 / 4)
    assert reaches(losses["loss_likelihood"], step.model) and not reaches(
        losses["loss_likelihood"], method
    )
    maps, colours = torch.tensor([[[[0.0, 1, 3]]]]), torch.tensor([[[[0.5, 0.5, 0.6]]]])
    assert bimal.roughness(maps, colours).item() == pytest.approx(1 + 4 * math.exp(-0.5), rel=1e-5)


def test_crovia_measures_wasserstein_distances(config_file):
    latents = torch.randn(2, 3, 5, 5) * torch.rand(2, 3, 1, 1) + torch.randn(2, 3, 1, 1)
    means, (first, second) = (
        latents.mean((2, 3)).numpy(),
        map(np.diag, latents.flatten(2).numpy().var(2)),
    )
    root = scipy.linalg.sqrtm(first)
    expected = ((means[0] - means[1]) ** 2).sum() + np.trace(
        first + second - 2 * scipy.linalg.sqrtm(root @ second @ root)
    )
    moments = crovia.gaussians([latents])
    assert crovia.squared_wasserstein(moments, moments)[0, 1].item() == pytest.approx(
        expected / 3, rel=1e-3
    )

    method, step = prepared(config_file, "CROVIA", {"ADAPTATION.CROVIA.CAP": 1e-6})
    assert method.losses(step)["loss_geico"].item() == pytest.approx(
        (1e-6 - 2 * 1e-6) ** 2, rel=1e-3, abs=0
    )


def test_class_mix_takes_half_of_the_classes_whole():
    labels = torch.tensor([[[0, 0, 3, 5, 5, IGNORE]], [[IGNORE] * 6]]).byte()
    draws = [class_mix_masks(labels) for _ in range(40)]
    assert {tuple(labels[mask].tolist()) for mask in draws} == {(0, 0, 3), (0, 0, 5, 5), (3, 5, 5)}


def test_daformer_and_mic_weigh_the_teachers_labels(config_file, monkeypatch):
    method, step = prepared(config_file, "MIC")
    pasted = torch.arange(64).expand(4, 64, 64) < 24
    monkeypatch.setattr(daformer, "class_mix_masks", lambda labels: pasted)
    for module in (daformer, mic):
        monkeypatch.setattr(module, "distort_colours", lambda images: images)
    monkeypatch.setattr(mic, "mask_blocks", lambda images, *_: images // 2)
    step.target.labels.zero_()
    confidence, labels = F.interpolate(step.target_probabilities, (64, 64), mode="bilinear").max(1)
    method.options = method.options.clone()
    method.options.defrost()
    method.options.THRESHOLD = confidence.quantile(0.75).item()

    mixed = step.model.probabilities(
        step.source.images * pasted[:, None] + step.target.images * ~pasted[:, None], ""
    )
    each = errors(mixed, torch.where(pasted, step.source.labels, labels))
    inside = nearest(pasted, each).bool()
    losses = method.losses(step)
    assert losses["pseudo/quality"].item() == pytest.approx(0.25, abs=0.01)
    quality = losses["pseudo/quality"]
    assert_close(
        losses["loss_mixed"], (each[inside].sum() + quality * each[~inside].sum()) / each.numel()
    )
    masked = step.model.probabilities(step.target.images // 2, "")
    assert_close(losses["loss_masked"], quality * errors(masked, labels).mean())

    bias = step.model.classifier.bias
    values = [bias.data.clone(), *(torch.randn(3) for _ in range(3))]
    for bias.data in values[1:]:
        method.after_step(step.model)
    assert_close(method.teacher.get_extra_state()["classifier.bias"], torch.stack(values).mean(0))


def test_the_feature_distance_covers_cells_that_one_thing_fills():
    labels = torch.tensor([[[1, 1, 1, 1, 2, 2, 0, 0], [1, 0, 2, 2, 2, 2, 0, 0]]]).byte()
    encoded = torch.tensor([[[[3.0, 50, 6, 50]], [[4, 50, 8, 50]]]])
    assert daformer.feature_distance(encoded, 0 * encoded, labels, [1, 2]).item() == 7.5
    assert daformer.feature_distance(encoded, 0 * encoded, labels, [3]).item() == 0


def test_masked_blocks_are_whole_and_as_many_as_asked():
    blank = mask_blocks(torch.zeros(50, 3, 64, 60).byte(), 8, 0.7)[:, 0] > 0
    assert torch.equal(
        blank, blank[:, ::8, ::8].repeat_interleave(8, 1).repeat_interleave(8, 2)[..., :60]
    )
    assert blank.float().mean().item() == pytest.approx(0.7, abs=0.03)


def test_samplers_draw_at_the_published_rates():
    random = np.random.default_rng(0)
    rare = RareClasses(np.array([[700, 5, 0], [95, 200, 0]]), 0.5, 50)
    draws = [rare(0, random) for _ in range(4000)]
    share = 1 / (1 + math.exp((0.205 - 0.795) / 0.5))
    assert np.mean([draw.wanted_class for draw in draws]) == pytest.approx(share, abs=0.02)
    assert {draw[:2] for draw in draws} == {(0, 0), (1, 0), (1, 1)}
    important = ClassImportance(np.array([[0.9, 0.1], [0.9, 0.1], [0.2, 0.8]]))
    counts = np.bincount([important(0, random).frame for _ in range(4000)]) / 4000
    assert counts == pytest.approx([0.275, 0.275, 0.45], abs=0.025)


def test_rare_class_crops_show_their_class(config_file):
    small = {"ADAPTATION.METHODS": ("DAFormerTraining",), "INPUT.CROP.SIZE": (32, 32)}
    trainer = Trainer(configure(config_file, DETAIL_NET | small))
    trainer.methods["DAFormerTraining"].prepare(
        trainer.model, source := trainer.source, trainer.target
    )
    shown = [(source[at].labels == source.draw(at).wanted_class).sum() > 150 for at in range(60)]
    assert np.mean(shown) > 0.95


def test_sac_fuses_views_in_their_crops_frame():
    flipped_quarter = torch.tensor([[-0.5, 0, 0.5], [0, 0.5, -0.5], [0, 0, 1]])  # the top right one
    whole, zoomed = torch.full((8, 8), 0.2), (torch.arange(8) < 4).float().expand(8, 8)
    views = torch.stack([torch.stack([view, 1 - view]) for view in (whole, zoomed)])
    fused = sac.fuse(views, torch.stack([torch.eye(3), flipped_quarter]), 2)
    expected = whole.clone()
    expected[:4, 4:6], expected[:4, 6:] = 0.1, 0.6
    assert_close(fused[0, 0], expected)
    assert_close(fused[1, 0, 2, [1, 6]], torch.tensor([0.6, 0.1]))
    corners = sac.random_windows(50, 4) @ torch.tensor([[1.0, -1], [1, -1], [1, 1]])
    assert corners.abs().max() <= 1 + 1e-6


def test_sac_lowers_the_threshold_and_raises_the_weight_of_rare_classes():
    first = torch.tensor([0.96, 0.7, 0.73, 0.1, 0.45])
    prior = torch.tensor([0.5, 0.001])  # thresholds: 0.75 x 0.96, and 0.75 x 0.632 x 0.9
    labels, weights = sac.weighted_labels(torch.stack([first, 1 - first])[None, :, None], prior)
    assert labels.flatten().tolist() == [0, IGNORE, 0, 1, 1]
    assert weights.flatten()[[0, 3]].tolist() == pytest.approx([0.96 / 8, 0.9 * 0.999**3])


def test_proda_corrects_labels_by_prototypes(config_file, monkeypatch):
    method, step = prepared(config_file, "ProDA", {"ADAPTATION.PRODA.PROTOTYPE_RATE": 0.5})
    monkeypatch.setattr(proda, "distort_colours", lambda images, _: images // 2)
    monkeypatch.setattr(proda, "mask_blocks", lambda images, *_: images)
    step.target.labels.zero_()
    features, p = step.target_outputs["features"].detach(), step.target_probabilities
    method.prototypes = prototypes = features[:3, :, 5, 5].clone()

    def weights(maps):
        return (-(maps[:, None] - prototypes[..., None, None]).norm(dim=2)).softmax(1)

    labels = (F.interpolate(weights(features), p.shape[2:], mode="bilinear") * p).argmax(1)
    strong = weights(step.model.outputs(step.target.images // 2, "")["features"])
    reverse = -math.log(1e-4) * (1 - p.gather(1, labels[:, None]))
    expected = {
        "loss_denoised": 0.1 * errors(p, labels).mean() + reverse.mean(),
        "loss_structure": 10 * F.kl_div(strong.log(), weights(features), reduction="none").mean(),
        "loss_spread": -0.1 * p.log().mean(),
    }
    assert_close(method.losses(step), expected, atol=2e-3, rtol=2e-3)
    cells = nearest(labels, features)
    mean = features.movedim(1, -1)[cells == (common := cells.flatten().mode().values)].mean(0)
    assert_close(method.prototypes[common], (prototypes[common] + mean) / 2, atol=1e-3, rtol=0)


def test_proda_goes_through_its_stages_with_new_students(config_file):
    settings = {"ADAPTATION.METHODS": ("ProDA",), "SOLVER.MAX_ITER": 10, "DATASETS.TEST": ()}
    trainer = Trainer(configure(config_file, DETAIL_NET | settings))
    weights, run_step = [], trainer.run_step
    trainer.run_step = lambda: (weights.append(trainer.model.classifier.weight.clone()), run_step())
    trainer.train()
    steps = {
        name: [step for _, step in trainer.storage.history(name).values()]
        for name in ("loss_warm_up", "loss_denoised", "loss_distillation")
    }
    assert list(steps.values()) == [[0, 1, 2], [3, 4, 5], [6, 7, 8, 9]]
    jumps = [(after - before).abs().max() > 0.01 for before, after in itertools.pairwise(weights)]
    assert np.flatnonzero(jumps).tolist() == [5, 7]
    assert [step for rate, step in trainer.storage.history("lr").values() if rate == 2.5e-4] == [
        0,
        6,
        8,
    ]


def test_target_statistics_change_only_running_statistics(config_file, tmp_path):
    def trained(methods):
        settings = {"ADAPTATION.METHODS": methods, "MODEL.TIMM.FROZEN_BATCH_NORM": False}
        trainer = Trainer(configure(config_file, DETAIL_NET | settings))
        trainer.train()
        return trainer.model.state_dict()

    plain, passed = trained(()), trained(("TargetStatistics",))
    changed = {
        name.rpartition(".")[2] for name in plain if not torch.equal(plain[name], passed[name])
    }
    assert changed == {"running_mean", "running_var", "num_batches_tracked"}


@pytest.mark.parametrize("network", ["FreeSeg", "DenseCLIP", "DeepLabV2", "DAFormer"])
def test_all_methods_run_together_on_any_network(config_file, tmp_path, network, device):
    methods = ("CrossView", "AdvEnt", "SAC", "ProDA", "BiMaL", "CROVIA", "MIC", "SelfTraining")
    settings = {
        "MODEL.DEVICE": device,
        "MODEL.META_ARCHITECTURE": network,
        "MODEL.PROMPTS.CLIP_MODEL": "tiny-vit",
        "MODEL.DAFORMER.HIDDEN_DIM": 16,
        "MODEL.DENSE_CLIP.HIDDEN_DIM": 16,
        "ADAPTATION.METHODS": methods,
        "SOLVER.AMP.ENABLED": True,
        "SOLVER.MAX_ITER": 5,
    }
    run(configure(config_file, settings))
    names = (
        "geo_image adversarial consistency denoised likelihood geico masked feature_distance pseudo"
    )
    assert {f"loss_{name}" for name in names.split()} <= logged_metrics(tmp_path / "run").keys()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("label", [IGNORE, 0], ids=["all ignored", "one class"])
def test_poor_batches_train_on(config_file, method, label):
    settings = DETAIL_NET | METHOD_NEEDS.get(method, {}) | {"ADAPTATION.METHODS": (method,)}
    trainer = Trainer(configure(config_file, settings | {"SOLVER.MAX_ITER": 10}))
    trainer.iter = 0
    with EventStorage() as trainer.storage:
        trainer.before_train()
        source, target = (next(stream.batches(4)) for stream in (trainer.source, trainer.target))
        source = Batch(source.images, torch.full_like(source.labels, label), source.depth)
        for trainer.iter in (0, 3, 5, 9):
            trainer.methods[method].before_step(
                trainer.model, trainer.source, trainer.target, trainer.progress
            )
            trainer.optimise(source, target)
    assert all(part.isfinite().all() for part in trainer.objective.parameters())
