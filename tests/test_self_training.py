"""DetailNet's losses, the mean teacher, its labels, distillation, and the feature cache."""

import itertools

import numpy as np
import pytest
import torch
from detectron2.modeling import build_model
from torch.nn import functional as F
from torch.testing import assert_close

from eagle_d2.adaptation import SelfTraining
from eagle_d2.adaptation.distillation import Teacher, joined_looks
from eagle_d2.adaptation.parts.smoothing import smooth_along_edges
from eagle_d2.adaptation.parts.teacher import MeanTeacher
from eagle_d2.classes import IGNORE
from eagle_d2.data import Batch, CropStream
from eagle_d2.engine import Trainer, run
from eagle_d2.errors import InputError
from eagle_d2.networks.frozen_kernels import FrozenKernels
from eagle_d2.networks.pixel_losses import balanced_cross_entropy_and_dice

from .helpers import COLOURS, DETAIL_NET, FROZEN_VIT, configure, logged_metrics, pixels, save


def test_losses_against_torch_and_a_plain_dice():
    logits = torch.randn(2, 4, 6, 5)
    labels = torch.tensor([0, 0, 0, 1, 3, IGNORE])[torch.randint(6, (2, 6, 5))]
    enlarged = labels.byte().repeat_interleave(3, 1).repeat_interleave(3, 2)
    cross_entropy, dice = balanced_cross_entropy_and_dice(logits, enlarged, 0.5)
    weights = torch.tensor([max((labels == index).sum().item(), 1) ** -0.5 for index in range(4)])
    assert_close(cross_entropy, F.cross_entropy(logits, labels, weights, ignore_index=IGNORE))
    predicted, truth = logits.softmax(1).movedim(1, -1)[labels != IGNORE], labels[labels != IGNORE]
    overlaps = [
        2 * predicted[truth == index, index].sum() / (predicted[:, index] + (truth == index)).sum()
        for index in (0, 1, 3)
    ]
    assert_close(dice, 1 - torch.stack(overlaps).mean())


def test_a_batch_with_no_label_has_no_loss_or_gradient():
    logits = torch.randn(1, 3, 4, 4, requires_grad=True)
    total = sum(balanced_cross_entropy_and_dice(logits, torch.full((1, 4, 4), IGNORE).byte(), 0.15))
    total.backward()
    assert total == 0 and not logits.grad.any()


def test_smoothing_against_loops():
    probabilities, image = torch.rand(1, 3, 6, 7), torch.randint(40, (1, 3, 6, 7)).float()
    expected = torch.zeros_like(probabilities)
    for y, x in itertools.product(range(6), range(7)):
        around = [
            (min(max(y + down * far, 0), 5), min(max(x + right * far, 0), 6))
            for far, down, right in itertools.product((1, 2, 4), (-1, 0, 1), (-1, 0, 1))
            if (down, right) != (0, 0)
        ]
        weights = [(-(image[..., *at] - image[..., y, x]).abs().mean() / 9).exp() for at in around]
        total = sum(w * probabilities[..., *at] for w, at in zip(weights, around, strict=True))
        expected[..., y, x] = total / sum(weights)
    assert_close(smooth_along_edges(probabilities, image, 1), expected)


def test_pseudo_labels_follow_edges_but_keep_small_objects(config_file):
    method = SelfTraining(configure(config_file, {"DATASETS.CLASSES": ("road", "tree", "person")}))
    image = torch.zeros(1, 3, 32, 32).byte()
    image[..., 16:] = 200
    guess = (torch.arange(32) >= 15).long().repeat(1, 32, 1)  # a column to the left of the edge
    guess[0, 5, 5], guess[0, 20, 5] = 2, 3
    padding = torch.zeros(1, 32, 32).byte()
    padding[:, 30:] = IGNORE
    probabilities = F.one_hot(guess, 4).movedim(-1, 1).float()
    expected = (torch.arange(32) >= 16).byte().repeat(1, 32, 1)
    expected[0, 5, 5], expected[:, 30:] = 2, IGNORE
    assert_close(method.pseudo_labels(probabilities, Batch(image, padding)), expected)
    unsure = method.pseudo_labels(0.3 * probabilities + 0.7 / 4, Batch(image, padding))
    assert (unsure == IGNORE).all()


def test_the_teacher_is_a_moving_average_without_dropout(config_file):
    student = build_model(configure(config_file, FROZEN_VIT))
    teacher, images = MeanTeacher(), torch.randint(256, (2, 3, 64, 64))
    network = teacher.of(student)
    teacher.train()
    student.classifier.bias.data[0] += 8
    teacher.update(student, 0.75)
    student.classifier.bias.data[0] -= 6
    assert_close(network.probabilities(images, ""), student.eval().probabilities(images, ""))
    assert not any("backbone" in name for name in teacher.get_extra_state())


def test_the_teacher_starts_as_the_student_is_at_the_start(config_file):
    overrides = {
        "ADAPTATION.METHODS": ("SelfTraining",),
        "ADAPTATION.SELF_TRAINING.MOMENTUM": 1.0,
        "SOLVER.MAX_ITER": 4,
        "DATASETS.TEST": (),
    }
    trainer = Trainer(configure(config_file, DETAIL_NET | overrides))
    students, after_step = [], trainer.after_step
    trainer.after_step = lambda: (
        after_step(),
        students.append(trainer.model.classifier.weight.clone()),
    )
    trainer.train()
    average = trainer.methods["SelfTraining"].teacher.get_extra_state()["classifier.weight"]
    assert [torch.equal(average, student) for student in students] == [False, True, False, False]


def test_a_student_learns_from_its_teacher_alone(config_file, colour_model, root, tmp_path):
    overrides = DETAIL_NET | {
        "ADAPTATION.METHODS": ("Distillation",),
        "ADAPTATION.DISTILLATION.TEACHER": colour_model,
        "DATASETS.TRAIN": (),
        "SOLVER.MAX_ITER": 60,
        "SOLVER.BASE_LR": 0.01,
    }
    assert run(configure(config_file, overrides))["sem_seg"]["mIoU"] > 85
    assert "loss_class" not in logged_metrics(tmp_path / "run")

    save(root / "air/images/0.png", COLOURS[np.ones((48, 64), int)])
    trainer = Trainer(configure(config_file, overrides))
    trainer.methods["Distillation"].prepare(trainer.model, trainer.source, trainer.target)
    assert (trainer.target.frames[0].read_labels(trainer.model.classes) == 1).all()  # not stale
    with pytest.raises(InputError, match="has the classes"):
        Trainer(configure(config_file, overrides | {"DATASETS.CLASSES": ("tree", "road")}))


def test_a_teacher_takes_the_ground_from_all_looks_and_sure_objects_from_the_closest():
    names = ("road", "building", "Car")
    wide = [[0.1, 0.9, 0], [1, 0, 0], [0.1, 0, 0.9], [0, 1, 0], [0, 0, 0]]
    close = [[0.6, 0.4, 0], [0.1, 0, 0.9], [0.8, 0.2, 0], [0.4, 0, 0.6], [0, 0, 0]]
    looks = [torch.tensor(look).T[:, None] for look in (wide, close)]
    assert joined_looks(looks, names).tolist() == [[1, 2, 0, 1, 255]]
    assert joined_looks([look[:2] for look in looks], names[:2]).tolist() == [[1, 0, 0, 1, 255]]


def test_a_teacher_looks_at_each_short_edge(config_file, colour_model, root, network_passes):
    settings = {"ADAPTATION.DISTILLATION.TEACHER": colour_model}
    image = [str(root / "air/images/0.png")]
    (plain,) = Teacher(configure(config_file, settings)).masks(image)
    network_passes.clear()
    settings["ADAPTATION.DISTILLATION.SHORT_EDGES"] = (96, 24)
    (joined,) = Teacher(configure(config_file, settings)).masks(image)
    assert [shape[2] for shape in network_passes] == [24, 96]
    assert (pixels(plain) == pixels(joined)).mean() > 0.95


def test_a_student_gets_objects_of_a_set_that_it_does_not_train_on(config_file, colour_model, root):
    labels = np.zeros((48, 64), int)
    save(root / "air/images/0.png", COLOURS[labels])
    labels[5:45, 20:34] = 1
    save(root / "street/images/0.png", COLOURS[labels])
    save(root / "street/labels/0.png", labels)
    settings = DETAIL_NET | {
        "ADAPTATION.METHODS": ("Distillation",),
        "ADAPTATION.DISTILLATION.TEACHER": colour_model,
        "DATASETS.TRAIN": (),
        "INPUT.PASTE.CLASS": "tree",
    }
    for lenders in ((), configure(config_file).DATASETS.TRAIN):
        trainer = Trainer(configure(config_file, settings | {"INPUT.PASTE.FROM": lenders}))
        target = trainer.target
        trainer.methods["Distillation"].prepare(trainer.model, trainer.source, target)
        crops = [target.cut(target.frames[0], np.random.default_rng(seed)) for seed in range(9)]
        assert any((crop.labels == 1).any() for crop in crops) == bool(lenders)


def test_a_pool_holds_the_same_crops_in_another_order_for_each_seed(config_file):
    def crops(seed):
        stream = CropStream.source(
            configure(config_file, {"SEED": seed, "DATALOADER.CROP_POOL": 7})
        )
        return [stream[position].images.numpy().tobytes() for position in range(21)]

    first, second = crops(1), crops(2)
    assert first != second and set(first[:7]) == set(first[7:]) == set(second)
    assert len(set(first)) == 7


def test_cached_features_are_the_backbones_own_and_follow_its_weights(config_file):
    caching = {"MODEL.TIMM.CACHE_FEATURES": True, "DATALOADER.CROP_POOL": 4}
    backbone = Trainer(configure(config_file, FROZEN_VIT | caching)).model.backbone
    images, passes = torch.randint(256, (3, 3, 64, 64)).byte(), []
    backbone.model.register_forward_hook(lambda *_: passes.append(1))
    for _ in range(2):
        expected = backbone.eval()(images)
        passes.clear()
        first, flipped = (backbone.train()(x, cached=True) for x in (images, images.flip(0)))
        assert_close(first, expected, atol=1e-4, rtol=0)
        assert_close(flipped["stage0"], expected["stage0"].flip(0), atol=1e-4, rtol=0)
        assert len(passes) == 3
        state = backbone.state_dict()
        backbone.load_state_dict(
            {name: value + torch.rand_like(value) / 9 for name, value in state.items()}
        )


@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="needs bfloat16 hardware")
@torch.no_grad()
def test_frozen_kernels_give_what_torch_gives():
    layer, tokens = torch.nn.Linear(32, 16), torch.randn(2, 3, 9, 32).bfloat16()
    mask = torch.ones(9, 9).tril().bool()
    for options in ({"attn_mask": None}, {"attn_mask": mask}, {"is_causal": True}, {"scale": 0.01}):
        layer.weight.normal_(std=0.1)
        parts = (tokens / 4, tokens.flip(2), tokens.flip(3))
        expected = layer(F.scaled_dot_product_attention(*parts, **options).float())
        with FrozenKernels():
            result = layer(F.scaled_dot_product_attention(*parts, **options))
        assert_close(result.float(), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize(("method", "entries"), [("SelfTraining", 8), ("MIC", 4), ("SAC", 8)])
def test_only_crops_that_recur_are_cached(config_file, tmp_path, monkeypatch, method, entries):
    monkeypatch.setenv("EAGLE_D2_CACHE", str(tmp_path / "cache"))
    caching = {"MODEL.TIMM.CACHE_FEATURES": True, "DATALOADER.CROP_POOL": 4, "SOLVER.MAX_ITER": 6}
    run(configure(config_file, FROZEN_VIT | caching | {"ADAPTATION.METHODS": (method,)}))
    assert len(list((tmp_path / "cache/features").iterdir())) == entries
