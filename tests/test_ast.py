import json

import numpy as np
import pytest
import torch
from detectron2.modeling import build_model
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from torch.nn import functional as F
from torch.testing import assert_close

from eagle_d2 import Predictor
from eagle_d2.adaptation import Step
from eagle_d2.adaptation.parts import styles
from eagle_d2.data import get_dataset
from eagle_d2.engine import Trainer, run
from eagle_d2.networks.backbones.amplitude import (
    AmplitudeAutoEncoder,
    Stage,
    Styles,
    split_spectrum,
    with_amplitude,
)

from .helpers import (
    AST_LAYERS,
    CONFIGS,
    DETAIL_NET,
    RANDOM_WEIGHTS,
    blocks,
    configure,
    logged_metrics,
    noise,
    save,
)

AST = (
    DETAIL_NET
    | AST_LAYERS
    | {"ADAPTATION.METHODS": ("AST",), "ADAPTATION.AST.STAGES": (0.25, 0.5, 0.75)}
)


def restyled(features, amplitude):
    """With NumPy's full spectrum."""
    result = np.fft.ifft2(amplitude * np.exp(1j * np.angle(np.fft.fft2(features))), norm="ortho")
    assert np.abs(result.imag).max() < 1e-4
    return torch.from_numpy(result.real).float()


def amplitude_of(features):
    return np.abs(np.fft.fft2(features, norm="ortho"))


@given(height=st.integers(1, 9), width=st.integers(1, 9))
def test_half_of_the_spectrum_holds_all_of_it(height, width):
    content, style = torch.randn(2, 2, 3, height, width)
    (spectrum, own), (_, other) = split_spectrum(content), split_spectrum(style)
    half = amplitude_of(content.numpy())[..., : width // 2 + 1].reshape(2, 3, -1)
    assert_close(own.numpy(), half, atol=2e-4, rtol=0)
    assert_close(with_amplitude(spectrum, own, own, width), content)
    swapped = with_amplitude(spectrum, own, other, width)
    assert swapped.dtype == torch.float32
    assert_close(swapped, restyled(content.numpy(), amplitude_of(style.numpy())), atol=5e-3, rtol=0)


def test_gradients_are_right_and_finite_at_zero_amplitude():
    def gradient(features, transform):
        features = features.clone().requires_grad_()
        return torch.autograd.grad(
            (transform(features) * torch.arange(20).view(4, 5)).sum(), features
        )[0]

    def ours(features):
        spectrum, amplitude = split_spectrum(features)
        return with_amplitude(spectrum, amplitude, amplitude.square() + 1, 5)

    def plain(features):
        spectrum = torch.fft.fft2(features, norm="ortho")
        return torch.fft.ifft2(
            torch.polar(spectrum.abs() ** 2 + 1, spectrum.angle()), norm="ortho"
        ).real

    features = torch.randn(2, 3, 4, 5)
    assert_close(gradient(features, ours), gradient(features, plain), atol=1e-2, rtol=1e-3)
    assert all(
        gradient(torch.full((1, 1, 4, 5), value), ours).isfinite().all() for value in (0.0, 3.0)
    )


def test_an_auto_encoder_starts_at_the_least_loss():
    coder, amplitudes = AmplitudeAutoEncoder(torch.Size((5, 4, 6)), 3), torch.rand(8, 5, 16)
    coder.start_from(amplitudes)
    rows = amplitudes.flatten(0, 1).numpy()
    left_over = np.linalg.svd(rows - rows.mean(0), compute_uv=False)[3:]
    assert coder.loss(amplitudes).item() == pytest.approx(
        (left_over**2).sum() / rows.size, rel=1e-3
    )


@torch.no_grad()
def test_a_kept_residual_is_added_to_the_decoded_amplitude():
    coder, amplitudes = AmplitudeAutoEncoder(torch.Size((5, 4, 6)), 3), 3 + torch.rand(8, 5, 16)
    coder.start_from(amplitudes)
    own, other = coder.encode(amplitudes), coder.encode(amplitudes.flip(0))
    expected = coder.decode(other) + amplitudes - coder.decode(own)
    assert_close(coder.shift(amplitudes, other - own), expected)
    assert_close(coder.encode(expected), other, atol=1e-4, rtol=0)


@torch.no_grad()
def test_sim_swaps_styles_and_norm_imposes_one(config_file):
    backbone = build_model(
        configure(config_file, AST | {"MODEL.AST.LATENT_DIM": 999})
    ).backbone.eval()
    source, target = torch.randint(256, (2, 3, 64, 64))
    plain = backbone(torch.stack([source, target]))["stage0"].numpy()
    for coder in backbone.ast.coders.values():
        for layer in (coder.encoder, coder.decoder):
            torch.nn.init.eye_(layer.weight), layer.bias.zero_()
        coder.prototype.fill_(0.5)
    backbone.ast.stage.fill_(Stage.NORMALISING)
    maps = backbone(torch.stack([source, target] * 2), styles=Styles(swap=True))
    alive = plain.std((2, 3)).min(0) > 1e-2  # a dead channel has no phase
    expected = torch.cat([torch.from_numpy(plain), restyled(plain, amplitude_of(plain[::-1]))])
    assert alive.sum() > 5
    assert_close(maps["stage0"][:, alive], expected[:, alive], atol=1e-2, rtol=0)
    assert np.median(np.abs(amplitude_of(maps["stage1"].numpy()) - 0.5)) < 1e-3


@given(counts=st.tuples(st.integers(1, 30), st.integers(1, 30)), candidates=st.integers(0, 8))
def test_mining_in_blocks_finds_the_farthest(counts, candidates):
    targets, sources = (torch.randn(count, 3, 2) for count in counts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(styles, "_BLOCK", 4)
        partners = styles.mine_partners(
            targets.split(7), sources.split(3), candidates, np.random.default_rng(0)
        )
    distances = cdist(targets.flatten(1), sources.flatten(1))
    beaten = (distances <= distances[range(counts[0]), partners][:, None]).sum(1)
    assert (beaten >= min(candidates or counts[1], counts[1])).all()


def test_each_stage_trains_what_it_should(config_file):
    settings = {"SOLVER.MAX_ITER": 8, "MODEL.TIMM.FROZEN_BATCH_NORM": False, "DATASETS.TEST": ()}
    trainer = Trainer(configure(config_file, AST | settings))
    changed, run_step = [], trainer.run_step

    def watch():
        before = {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}
        run_step()
        after = trainer.model.state_dict()
        changed.append(
            {
                "ast" if ".ast." in name else "net"
                for name in after
                if not torch.equal(before[name], after[name])
            }
        )

    trainer.run_step = watch
    trainer.train()
    assert changed == [stage for stage in ({"net"}, {"ast"}, {"net", "ast"}, {"net"}) for _ in "12"]
    partners = trainer.methods["AST"].partners
    assert all(
        trainer.source.draw(at).frame == partners[trainer.target.draw(at).frame] for at in range(9)
    )


def test_the_four_streams_and_the_consistency_check(config_file):
    trainer = Trainer(configure(config_file, AST | {"MODEL.DETAIL_NET.DETAIL_DIM": 0}))
    method, model, streams = (
        trainer.methods["AST"],
        trainer.model.eval(),
        (trainer.source, trainer.target),
    )
    method.before_step(model, *streams, 1)
    latents = [
        torch.cat(list(styles.style_latents(model, stream, "normalise"))) for stream in streams
    ]
    assert_close(
        model.backbone.ast.coders["normalise"].prototype,
        torch.cat(latents).mean(0),
        atol=1e-3,
        rtol=1e-3,
    )

    step = Step(model, *(next(stream.batches(1)) for stream in streams), 1)
    step.target.labels.zero_()
    with torch.no_grad():
        model.classifier.weight *= 30
        model.classifier.bias -= model.outputs(step.target.images, "")["logits"].mean((0, 2, 3))
    method.revise(step)
    losses = method.losses(step)
    assert_close(
        step.source_outputs["logits"],
        model.outputs(step.source.images, "")["logits"],
        atol=1e-3,
        rtol=0,
    )
    images = torch.cat([step.source.images, step.target.images] * 2)
    logits = model.outputs(images, "", styles=Styles(swap=True))["logits"]
    labels = logits[1:2].argmax(1)
    agree = labels == logits[3:].argmax(1)
    assert 0 < agree.float().mean() < 1
    for name, stream in (("loss_target", 1), ("loss_target_restyled", 3)):
        assert_close(
            losses[name],
            (F.cross_entropy(logits[[stream]], labels, reduction="none") * agree).mean(),
        )
    assert_close(
        losses["loss_class_restyled"],
        model.supervised_losses({"logits": logits[2:3]}, step.source.labels)["loss_class"],
    )


@pytest.mark.parametrize(
    "variant",
    [
        {
            "ADAPTATION.METHODS": ("AST", "CrossView", "SelfTraining"),
            "SOLVER.MICRO_BATCH": 4,
            "MODEL.DETAIL_NET.DETAIL_DIM": 0,
        },
        {"MODEL.AST.SIM_LAYER": "''"},
        {"MODEL.AST.KEEP_RESIDUAL": True, "MODEL.AST.LATENT_DIM": 2},
        {"MODEL.AST.NORM_LAYER": "''", "SOLVER.AMP.ENABLED": True},
        {
            "MODEL.TIMM.NAME": "convnext_atto",
            "MODEL.AST.SIM_LAYER": "stages_1",
            "MODEL.AST.NORM_LAYER": "stages_2",
        },
        {
            "MODEL.TIMM.NAME": "test_efficientnet",
            "MODEL.AST.SIM_LAYER": "blocks.1",
            "MODEL.AST.NORM_LAYER": "blocks.2",
        },
    ],
    ids=str,
)
def test_variants_train_and_predict_any_size(config_file, tmp_path, variant):
    cfg = configure(config_file, AST | {"SOLVER.MAX_ITER": 4} | variant)
    run(cfg)
    combined = {"loss_geo_image", "loss_pseudo"} if len(cfg.ADAPTATION.METHODS) > 1 else set()
    assert {"loss_target", *combined} <= logged_metrics(tmp_path / "run").keys()
    predictor = Predictor(tmp_path / "run", scale=1)
    assert predictor.network.backbone.ast.stage == Stage.NORMALISING
    for size in ((5, 9), (64, 64), (131, 77)):
        assert predictor(noise(0, *size).astype(np.uint8)).shape == size


@pytest.mark.parametrize("overcast", ["open", "compound"])
def test_c_driving_is_scored_by_condition_on_19_classes(root, tmp_path, overcast):
    for index, weather in enumerate(("cloudy", "rainy", "snowy", "overcast")):
        scored = (
            root / "c_driving/C-Driving/val" / (overcast if index == 3 else "compound") / weather
        )
        save(scored / "a-1.jpg", noise(index))
        save(scored / "a-1_train_id.png", blocks(index, 19))
        split = "open_not_used" if index == 3 else "compound"
        save(root / f"c_driving/C-Driving/train/{split}/{weather}/b.jpg", noise(9))
        save(root / f"gta5/images/0000{index}.png", noise(index))
        save(root / f"gta5/labels/0000{index}.png", 7 + blocks(index, 27), palette=True)
    assert [
        len(get_dataset(f"c_driving_{name}").frames(False)) for name in ("train", "val", "open")
    ] == [3, 3, 1]
    small = dict.fromkeys(
        ("INPUT.CROP.SIZE", "INPUT.MIN_SIZE_TRAIN", "INPUT.MIN_SIZE_TARGET"), (64, 64)
    )
    small |= {
        "INPUT.MIN_SIZE_TEST": 64,
        "SOLVER.MAX_ITER": 2,
        "SOLVER.IMS_PER_BATCH": 1,
        "DATALOADER.NUM_WORKERS": 0,
    }
    run(
        configure(
            CONFIGS / "gta5_to_cdriving/ast.yaml",
            RANDOM_WEIGHTS | small | {"OUTPUT_DIR": tmp_path / "run"},
        )
    )
    results = json.loads((tmp_path / "run/results.json").read_text())
    compound = results["c_driving_val"]["sem_seg"]
    assert {"mIoU", "mIoU_cloudy", "mIoU_rainy", "mIoU_snowy"} <= compound.keys()
    assert len(compound["classes"]) == 19 and compound["categories"]["truck"] == ["truck"]
    assert "mIoU" in results["c_driving_open"]["sem_seg"]


@pytest.mark.parametrize(
    ("images", "labels"), [("", ""), ("rgb_anon_trainvaltest/", "gt_trainval/")]
)
def test_acdc_scores_each_condition_on_its_own_frames(
    config_file, colour_model, root, tmp_path, images, labels
):
    for condition, train_id in (("fog", 0), ("night", 8)):  # all is red, which the model calls road
        name = f"{condition}/val/GOPR0475/GOPR0475_frame_000001"
        save(root / f"acdc/{images}rgb_anon/{name}_rgb_anon.png", np.full((48, 64, 3), (200, 0, 0)))
        save(
            root / f"acdc/{images}rgb_anon/{name.replace('val', 'val_ref')}_rgb_ref_anon.png",
            noise(0),
        )
        for kind in ("labelTrainIds", "labelIds", "invIds"):
            save(root / f"acdc/{labels}gt/{name}_gt_{kind}.png", np.full((48, 64), train_id))
    settings = {
        "MODEL.META_ARCHITECTURE": "BrightestChannel",
        "MODEL.WEIGHTS": colour_model,
        "DATASETS.TEST": ("acdc_val",),
    }
    scores = run(configure(config_file, settings), eval_only=True)["sem_seg"]
    assert (scores["mIoU"], scores["mIoU_fog"], scores["mIoU_night"]) == (25, 100, 0)


def test_camvids_scored_frames_are_not_trained_on(real_data):
    real_data("camvid")
    target, scored, unseen = (
        {frame.image for frame in get_dataset(f"camvid_{name}").frames(False)}
        for name in ("compound_train", "compound_val", "open")
    )
    assert (len(target), len(scored), len(unseen), len(target | scored | unseen)) == (
        326,
        195,
        171,
        692,
    )
