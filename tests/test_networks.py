import numpy as np
import pytest
import timm
import torch
from detectron2.modeling import build_model
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.testing import assert_close

from eagle_d2 import Predictor, Trainer, networks
from eagle_d2.checkpoint import save_checkpoint
from eagle_d2.classes import ClassSet
from eagle_d2.errors import InputError
from eagle_d2.networks.backbones import TimmStages
from eagle_d2.networks.clip import Clip, encode_image
from eagle_d2.networks.polar import through_polar_view, unroll
from eagle_d2.networks.pretrained import WithoutRandomStart
from eagle_d2.runtime.assembly import build_network
from eagle_d2.runtime.settings import flatten
from eagle_d2.runtime.tiles import Tiling

from .helpers import DEEPLAB, DETAIL_NET, blocks, configure


def records():
    return [
        {
            "image": torch.randint(256, (3, *size)).byte(),
            "sem_seg": torch.from_numpy(blocks(0, 3, *size)),
        }
        for size in ((48, 80), (64, 64))
    ]


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"MODEL.PROMPTS.ENABLED": False},
        {"MODEL.TIMM.FROZEN_BATCH_NORM": False},
        {"MODEL.TIMM.NAME": "swin_tiny_patch4_window7_224"},
        {"MODEL.TIMM.NAME": "convnext_atto"},
        {"MODEL.TIMM.NAME": "maxvit_rmlp_pico_rw_256"},  # takes one input size only
        {"MODEL.TIMM.NAME": "vit_small_patch14_reg4_dinov2"},
        {"MODEL.TIMM.NAME": "vit_small_patch14_reg4_dinov2", "MODEL.TIMM.FROZEN": True},
        DEEPLAB | {"MODEL.TIMM.STAGES": (3, 4), "MODEL.TIMM.OUTPUT_STRIDE": 8},
        DEEPLAB | {"MODEL.TIMM.STAGES": (4,), "MODEL.DEEPLAB.DEPTH": True},
        {"MODEL.META_ARCHITECTURE": "DAFormer", "MODEL.DAFORMER.HIDDEN_DIM": 16},
        {
            "MODEL.META_ARCHITECTURE": "DAFormer",
            "MODEL.BACKBONE.NAME": "MiT",
            "MODEL.MIT.SIZE": "b0",
            "MODEL.MIT.WEIGHTS": "random",
        },
        {"MODEL.META_ARCHITECTURE": "DenseCLIP", "MODEL.PROMPTS.CLIP_MODEL": "tiny-vit"},
        {"MODEL.META_ARCHITECTURE": "DenseCLIP", "MODEL.PROMPTS.CLIP_MODEL": "tiny-resnet"},
        {"MODEL.META_ARCHITECTURE": "OpenDetailNet", "MODEL.PROMPTS.CLIP_MODEL": "tiny-vit"},
    ],
    ids=str,
)
def test_follows_detectron2s_contract(config_file, overrides, device):
    cfg = configure(config_file, overrides | {"SOLVER.AMP.ENABLED": True, "MODEL.DEVICE": device})
    model = build_model(cfg)
    batch = records()
    if size := model.fixed_size:
        with pytest.raises(InputError, match="would squash"):
            model(batch)
        batch = [{"image": 255 * torch.rand(3, *size), "sem_seg": torch.zeros(size).long()}]
    sum(model(batch).values()).backward()
    # DDP fails on a parameter that wants a gradient and gets none.
    assert [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None] == []
    assert any(p.requires_grad for p in model.backbone.model.parameters()) != cfg.MODEL.TIMM.FROZEN

    with torch.no_grad():
        inputs = [{"image": torch.zeros(3, 37, 131), "height": 50, "width": 200}, records()[0]]
        resized, plain = (output["sem_seg"] for output in model.eval()(inputs))
    assert (resized.shape, plain.shape) == ((3, 50, 200), (3, 48, 80))

    plain_module, tiles = build_network(flatten(cfg)).eval(), torch.rand(1, 3, 64, 64) * 255
    plain_module.load_state_dict(model.state_dict())
    assert type(plain_module).__module__.startswith("eagle_d2.networks.")
    with torch.no_grad():
        assert_close(plain_module.predict_tiles(tiles), model.predict_tiles(tiles), atol=0, rtol=0)
    assert_close(resized.sum(0).cpu(), torch.ones(50, 200))


def test_devices_and_precisions_agree(config_file, device):
    model = build_model(configure(config_file)).eval()
    images = torch.randint(256, (2, 3, 64, 96)).byte()
    exact = model.probabilities(images, "drone")
    model.to(device)
    assert_close(model.probabilities(images.to(device), "drone").cpu(), exact, atol=1e-2, rtol=0)
    model.mixed_precision = True
    assert (model.probabilities(images.to(device), "drone").cpu() - exact).abs().mean() < 0.03


@pytest.mark.parametrize("frozen", [True, False])
def test_batch_norm_statistics_freeze(config_file, frozen):
    model = build_model(configure(config_file, {"MODEL.TIMM.FROZEN_BATCH_NORM": frozen}))
    model.eval().train()(records())
    assert bool((model.backbone.model.bn1.running_mean == 0).all()) == frozen


def test_frozen_batch_norm_equals_timms_own(config_file):
    ours = build_model(configure(config_file)).backbone.model
    for name, tensor in ours.state_dict().items():
        if "bn" in name and tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    plain = timm.create_model("test_resnet", features_only=True).eval()
    plain.load_state_dict(ours.state_dict())
    images = torch.randn(2, 3, 64, 64, requires_grad=True)
    results = [model(images)[-1] for model in (ours, plain)]
    assert_close(*results, atol=1e-3, rtol=1e-4)
    gradients = [torch.autograd.grad(result.sum(), images)[0] for result in results]
    assert (gradients[0] - gradients[1]).norm() < 1e-4 * gradients[1].norm()


@pytest.mark.parametrize("conditioned", [True, False])
def test_the_view_matters_only_with_the_view_condition(config_file, conditioned):
    model = build_model(
        configure(config_file, {"MODEL.PROMPTS.VIEW_CONDITION": conditioned})
    ).eval()
    assert model.prompts.texts("road", "drone")[0] == (
        "road captured from the drone view." if conditioned else "road."
    )
    images = torch.randint(256, (1, 3, 64, 64))
    car, drone = (model.probabilities(images, view) for view in ("car", "drone"))
    assert torch.equal(car, drone) != conditioned


def test_real_clip_knows_the_words():
    texts = ["a photo of a car.", "a photo of an automobile.", "a photo of a lawn."]
    try:
        car, automobile, lawn = Clip("ViT-B-16-quickgelu", "openai").embed_texts(texts)
    except InputError:
        pytest.skip("CLIP's weights cannot be fetched")
    assert car @ automobile > car @ lawn + 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a"], "ViT-B-16", "openai"), "ViT-B-16-quickgelu"),
        ((["a"], "ViT-B-16-SigLIP", "random"), "not built as"),
        ((["a"], "ViT-Z", "random"), "no model 'ViT-Z'"),
        ((["word " * 80], "ViT-S-32-alt", "random"), "too long"),
        ((["a"], "ViT-S-32-alt", "missing.pt"), "MODEL.PROMPTS.CLIP_WEIGHTS"),
    ],
)
def test_clip_mistakes_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Clip(*arguments[1:]).embed_texts(arguments[0])


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    size=st.integers(0, 50).filter(lambda size: not 0 < size < 8),
    overlap=st.sampled_from([0, 0.25, 0.6]),
)
def test_tiling_a_pointwise_model_changes_nothing(shape, size, overlap):
    image = torch.randn(3, *shape)

    def pointwise(tiles):
        assert not size or max(tiles.shape[-2:]) <= size
        return tiles.softmax(1)

    bands = Tiling(size, overlap).predict(image, pointwise, shape)
    assert_close(torch.cat(list(bands), 1), image.softmax(0))


@given(lengths=st.lists(st.integers(1, 400), min_size=4, max_size=4), size=st.sampled_from([0, 70]))
def test_bands_are_the_resized_map(lengths, size):
    image, wanted = torch.rand(3, *lengths[:2]).softmax(0), tuple(lengths[2:])
    bands = Tiling(size).predict(image, lambda tiles: tiles, wanted)
    planes = [
        Image.fromarray(plane.numpy()).resize(wanted[::-1], Image.BILINEAR) for plane in image
    ]
    assert_close(torch.cat(list(bands), 1).numpy(), np.stack(planes), atol=1e-4, rtol=0)


def test_a_tall_image_is_predicted_as_its_bands_are_taken():
    passes = []
    bands = Tiling(100).predict(
        torch.rand(3, 5000, 100), lambda x: passes.append(1) or x, (5000, 9)
    )
    next(bands)
    assert len(passes) == 2


def test_tiles_that_disagree_leave_no_seam():
    def by_tile(tiles):
        left = (tiles[:, :1, :1, :1] == 0).float().expand(-1, -1, *tiles.shape[-2:])
        return torch.cat([left, 1 - left], 1)

    ramp = torch.arange(60.0).expand(3, 40, 60)
    (wide,), (tall,) = (Tiling(40, 0.5).predict(x, by_tile, x.shape[1:]) for x in (ramp, ramp.mT))
    for line in (wide[0, 0], tall[0, :, 0]):
        assert (line[0], line[-1]) == (1, 0) and line.diff().abs().max() < 0.06


def test_mit_loads_the_weights_of_a_classifier(config_file, tmp_path):
    from transformers import SegformerConfig, SegformerForImageClassification

    published = SegformerForImageClassification(SegformerConfig()).eval()
    published.save_pretrained(tmp_path / "mit")
    settings = {
        "MODEL.BACKBONE.NAME": "MiT",
        "MODEL.MIT.SIZE": "b0",
        "MODEL.MIT.WEIGHTS": tmp_path / "mit",
    }
    backbone = build_model(configure(config_file, settings)).backbone.eval()
    images = torch.randint(256, (1, 3, 64, 96))
    expected = published.segformer(backbone.normalise(images)).last_hidden_state
    assert_close(backbone(images)["res5"], expected)


def test_the_polar_view_is_the_published_mapping_and_maps_back():
    rows, columns = torch.meshgrid(torch.arange(60.0), torch.arange(80.0), indexing="ij")
    coordinates = torch.stack([rows, columns])[None] + 0.5
    strip = unroll(coordinates)[0]
    assert strip.shape == (2, 50, 275)
    for row, column in ((49, 0), (30, 10), (25, 100), (40, 200)):
        radius, angle = 50 - (row + 0.5), 2 * np.pi * (column + 0.5) / 275
        expected = [30 + radius * np.cos(angle), 40 - radius * np.sin(angle)]
        assert strip[:, row, column].tolist() == pytest.approx(expected, abs=1e-3)
    assert (through_polar_view(lambda strips: strips, coordinates) - coordinates).abs().max() < 0.6


def test_a_network_is_put_together_without_a_config():
    backbone = TimmStages(name="test_resnet", weights="random", stages=(2, 3))
    network = networks.DetailNet(backbone=backbone, classes=ClassSet(("a", "b")), hidden_dim=8)
    images, labels = torch.rand(2, 3, 64, 64) * 255, torch.randint(3, (2, 64, 64)).byte()
    assert network.supervised_losses(network.outputs(images, "car"), labels)["loss_class"] > 0
    assert_close(network.eval().predict_tiles(images).sum(1), torch.ones(2, 32, 32))
    assert network.published_tensors().keys() == {
        f"backbone.model.{name}" for name in backbone.model.state_dict()
    }


@pytest.mark.parametrize("name", ["beit_base_patch16_224", "hiera_tiny_224"])
def test_a_backbone_of_one_size_gets_only_that_size(config_file, tmp_path, name):
    network = DETAIL_NET | {"MODEL.TIMM.NAME": name, "MODEL.TIMM.STAGES": (0,)}
    crop, tile = {"INPUT.CROP.SIZE": (224, 224)}, {"TEST.TILE_SIZE": 224}
    for partly, key in ((tile, "INPUT.CROP.SIZE"), (crop, "TEST.TILE_SIZE")):
        with pytest.raises(InputError, match=f"would squash those of {key}"):
            Trainer(configure(config_file, network | partly))
    cfg = configure(config_file, network | crop | tile)
    save_checkpoint(tmp_path / "a.pth", cfg, Trainer(cfg).model, {})
    with pytest.raises(InputError, match="would squash"):
        Predictor(tmp_path / "a.pth", settings={"TEST.TILE_SIZE": 448})


def test_clip_normalises_as_its_own_weights_were_trained():
    clip, images = Clip("tiny-vit", "random"), torch.rand(1, 3, 64, 64) * 255
    visual = clip.model().visual
    visual.image_mean, visual.image_std = (0.5, 0.4, 0.3), (0.5, 0.5, 0.5)
    expected = visual((images / 255 - torch.tensor(visual.image_mean)[:, None, None]) / 0.5)
    assert_close(encode_image(visual, images).whole, expected, atol=1e-4, rtol=0)


def test_a_skipped_draw_ends_whatever_the_memory_held():
    with WithoutRandomStart():
        weights = torch.nn.init.trunc_normal_(torch.full((9,), 5.0))
    assert weights.abs().max() <= 2
