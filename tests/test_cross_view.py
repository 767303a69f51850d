import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from benchmarks.dense_metric import dense_distance, dense_kernel
from eagle_d2.adaptation import Step, cross_view
from eagle_d2.engine import Trainer

from .helpers import configure, noise, save

KEY = "ADAPTATION.CROSS_VIEW."


def prepared(config_file, **options):
    overrides = {KEY + name: value for name, value in ({"VECTOR_SIZE": (8, 8)} | options).items()}
    trainer = Trainer(configure(config_file, overrides))
    method = trainer.methods["CrossView"]
    method.prepare(trainer.model.eval(), trainer.source, trainer.target)
    batches = zip(trainer.source.batches(4), trainer.target.batches(4), strict=True)
    return method, (Step(trainer.model, source, target, 1) for source, target in batches)


def pooled(maps):
    return F.adaptive_avg_pool2d(maps.double(), 8).flatten(1)


def svd_basis(samples, rank):
    return torch.linalg.svd((samples - samples.mean(0)).double().detach()).Vh[:rank].T


def test_losses_are_equation_15(config_file):
    method, steps = prepared(config_file, SUBSPACE_DIM=3, ALPHA=1.25, GAMMA=0.75, IMAGE_WEIGHT=2.0)
    step = next(steps)
    flow, prompts = method.image_metric, step.model.prompts
    images = [pooled((batch.images - 114.0) / 58) for batch in (step.source, step.target)]
    d_x = dense_distance(
        dense_kernel(flow.source_basis.double(), flow.target_basis.double()), *images
    )

    y_s = pooled(F.one_hot(step.source.labels.long(), 256)[..., :3].permute(0, 3, 1, 2))
    predictions = step.model.probabilities(step.target.images, "drone")
    y_t = pooled(predictions) * pooled((step.target.labels != 255)[:, None]).repeat(1, 3)
    d_y = dense_distance(
        dense_kernel(method.source_label_basis.double(), svd_basis(y_t, 3)), y_s, y_t
    )

    views = ("car", "drone")
    kernel = dense_kernel(*(svd_basis(prompts.prompt_embeddings(view), 3) for view in views))
    d_p = (
        dense_distance(kernel, *(prompts.class_embeddings(v).double() for v in views)).diag().mean()
    )

    expected = {
        "loss_geo_image": 2 * (d_x - 1.25 * d_y).square().mean(),
        "loss_geo_prompt": 0.5 * (d_p - 0.75 * d_y).square().mean(),
        "geo/D_x": d_x.mean(),
        "geo/D_y": d_y.mean(),
        "geo/D_p": d_p,
    }
    actual = method.losses(step)
    assert_close(actual, expected, check_dtype=False, atol=2e-4, rtol=1e-3)
    weight = step.model.pixel_decoder.mask_projection.weight
    gradients = [
        torch.autograd.grad(terms["loss_geo_image"] + terms["loss_geo_prompt"], weight)[0]
        for terms in (actual, expected)
    ]
    assert (gradients[0] - gradients[1]).norm() < 1e-2 * gradients[1].norm()


def test_the_memory_bank_keeps_the_newest_predictions(config_file):
    method, steps = prepared(config_file, MEMORY_BANK=10)
    seen = []
    for _ in range(3):
        step = next(steps)
        method.losses(step)
        seen.append(method.prediction_vectors(step.target_probabilities, step.target))
    assert_close(method.memory_bank, torch.cat(seen)[-10:])
    assert not method.memory_bank.requires_grad


@pytest.mark.parametrize(
    "options",
    [{"METRIC": "euclidean"}, {"SOURCE_PREDICTION": True}, {"MEMORY_BANK": 8}, {"VECTOR_SIZE": ()}],
)
def test_each_option_changes_the_distances(config_file, options):
    def label_distance(method, steps):
        return [method.losses(next(steps))["geo/D_y"].item() for _ in range(2)][-1]

    changed = label_distance(*prepared(config_file, **options))
    assert np.isfinite(changed) and abs(changed - label_distance(*prepared(config_file))) > 1e-4


def test_subspaces_are_cached_until_data_or_settings_change(config_file, root, monkeypatch):
    runs = []
    original = cross_view.StreamingPCA
    monkeypatch.setattr(
        cross_view, "StreamingPCA", lambda rank: runs.append(rank) or original(rank)
    )
    prepared(config_file)
    prepared(config_file, ALPHA=1.0)
    assert len(runs) == 3
    save(root / "air/images/0.png", noise(7))
    prepared(config_file)
    assert len(runs) == 4
    prepared(config_file, SUBSPACE_DIM=2)
    assert len(runs) == 7


def test_late_start_and_swapped_prompts_follow_their_schedules(config_file):
    overrides = {KEY + "START": 0.5, "MODEL.PROMPTS.SWAP_PERIOD": 2, "SOLVER.MAX_ITER": 4}
    trainer = Trainer(configure(config_file, overrides | {"DATASETS.TEST": ()}))
    views, run_network = [], trainer.model.run_network
    trainer.model.run_network = lambda images, view: views.append(view) or run_network(images, view)
    trainer.train()
    assert views == ["car", "drone", "car", "drone", "drone", "drone"]
    assert [step for _, step in trainer.storage.history("loss_geo_image").values()] == [2, 3]
