"""The tuned paths against plain ones, and the whole network against `transformers`'."""

import itertools

import pytest
import torch
from detectron2.modeling import build_model
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torchvision.ops import sigmoid_focal_loss

from eagle_d2.networks.context_interaction import SemanticContextInteraction
from eagle_d2.networks.mask2former import MaskCriterion, criterion, merge_queries
from eagle_d2.networks.mask2former.deformable_sampling import sample_by_grid, sample_by_lookup
from eagle_d2.networks.mask2former.masks import mask_logits

from .helpers import blocks, configure


def sampling_inputs(shapes, heads=2, spread=6.0):
    tokens = sum(height * width for height, width in shapes)
    values = torch.randn(2, tokens, heads, 3, dtype=torch.float64)
    x, y, weights = torch.randn(3, 2, tokens, heads, 2 * len(shapes), dtype=torch.float64)
    return [
        part.requires_grad_() for part in (values, spread * x + 1, spread * y + 1, weights.clone())
    ]


def sample_by_definition(values, shapes, x, y, weights):
    """Bilinear interpolation is a tent function of the distance to each pixel."""
    total, start = 0, 0
    for level, (height, width) in enumerate(shapes):
        own = slice(2 * level, 2 * level + 2)
        across = (1 - (x[..., own, None] - torch.arange(width, device=x.device)).abs()).relu()
        down = (1 - (y[..., own, None] - torch.arange(height, device=x.device)).abs()).relu()
        pixels = values[:, start : start + height * width].unflatten(1, (height, width))
        total += torch.einsum(
            "btmk,btmkh,btmkw,bhwmc->btmc", weights[..., own], down, across, pixels
        )
        start += height * width
    return total


def assert_same_with_gradients(actual, expected, inputs, **tolerance):
    assert_close(actual, expected, **tolerance)
    direction = torch.randn_like(expected)
    gradients = [torch.autograd.grad(result, inputs, direction) for result in (actual, expected)]
    assert_close(*gradients, **tolerance)


@pytest.mark.parametrize("sample", [sample_by_grid, sample_by_lookup])
@given(
    seed=st.integers(0, 1000),
    shapes=st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=3),
    heads=st.integers(1, 3),
    spread=st.sampled_from([1.0, 5.0, 1e9]),
)
def test_deformable_sampling(sample, seed, shapes, heads, spread):
    torch.manual_seed(seed)
    values, *rest = inputs = sampling_inputs(shapes, heads, spread)
    assert_same_with_gradients(
        sample(values, shapes, *rest), sample_by_definition(values, shapes, *rest), inputs
    )


def test_a_nan_location_spoils_only_its_own_sum():
    values, x, y, weights = (part.detach() for part in sampling_inputs([(3, 4)]))
    x[1, 5, 0, 1] = torch.nan
    spoiled = sample_by_lookup(values, [(3, 4)], x, y, weights).isnan().any(-1)
    assert spoiled.nonzero().tolist() == [[1, 5, 0]]


def test_context_interaction_is_plain_attention():
    block = SemanticContextInteraction(8, 6, inner=20, heads=4).double().eval()
    for parameter in block.parameters():
        nn.init.normal_(parameter, std=0.5)
    pixels, text = torch.randn(2, 3, 5, 8).double(), torch.randn(4, 6).double()

    normed, words = block.pixel_norm(pixels), block.text_norm(text)
    projected = (block.query(normed).flatten(0, 2), block.key(words), block.value(words))
    attended = F.scaled_dot_product_attention(
        *(p.unflatten(1, (4, 5)).transpose(0, 1) for p in projected)
    )
    expected = normed + block.gain * block.output(attended.transpose(0, 1).reshape(2, 3, 5, 20))
    assert_same_with_gradients(block([pixels], text)[0], expected, list(block.parameters()))


def test_merged_queries_are_normalised_scores():
    class_logits, embeddings, features = (
        torch.randn(1, 4, 3),
        torch.randn(1, 4, 5),
        torch.randn(1, 2, 3, 5),
    )
    masks = torch.einsum("bqd,bhwd->bqhw", embeddings, features).sigmoid()
    scores = torch.einsum("bqc,bqhw->bchw", class_logits.softmax(-1)[..., :2], masks)
    assert_close(merge_queries(class_logits, embeddings, features), F.normalize(scores, p=1))
    unclaimed = merge_queries(class_logits, -1e4 * embeddings.abs(), features.abs())
    assert_close(unclaimed, torch.full((1, 2, 2, 3), 0.5))


@pytest.fixture
def fixed_points(monkeypatch):
    """Points that depend only on their count, and that keep clear of the image's edge."""

    def points(count, device):
        drawn = torch.rand(count, 2, generator=torch.Generator().manual_seed(count))
        return (1.9 * drawn - 0.95).to(device)

    monkeypatch.setattr(criterion, "random_points", points)
    return lambda count: points(count, "cpu")


def plain_losses(settings, points, class_logits, embeddings, features, labels):
    """One layer, image and mask at a time, with matching by exhaustive search."""

    def at(mask, where):
        return F.grid_sample(
            mask[None, None].float(), where[None, None], align_corners=False
        ).flatten()

    def mask_terms(mask, target, where):
        logits, inside = at(mask, where), at(target, where)
        loss = sigmoid_focal_loss if settings.focal else F.binary_cross_entropy_with_logits
        each = [loss(logits, torch.full_like(logits, v), reduction="none") for v in (0, 1)]
        pointwise = ((1 - inside) * each[0] + inside * each[1]).mean()
        dice = 1 - (2 * (logits.sigmoid() * inside).sum() + 1) / (
            logits.sigmoid().sum() + inside.sum() + 1
        )
        return torch.stack([settings.mask_weight * pointwise, settings.dice_weight * dice])

    batch, layers, queries, no_object = *class_logits.shape[:3], class_logits.shape[3] - 1
    uncertain = int(settings.points * settings.uncertain_share)
    candidates = 3 * settings.points if uncertain else 0
    drawn = points(candidates + settings.points - uncertain)
    mask_total, class_total = 0, 0
    for layer in range(layers):
        wanted = torch.full((batch, queries), no_object)
        for image in range(batch):
            masks = torch.einsum("qd,hwd->qhw", embeddings[image, layer], features[image])
            classes = labels[image].unique().tolist()
            scores = class_logits[image, layer].softmax(-1)
            cost = {
                (q, c): mask_terms(masks[q], labels[image] == c, points(settings.points)).sum()
                - settings.class_weight * scores[q, c]
                for q, c in itertools.product(range(queries), classes)
            }
            orders = itertools.permutations(range(queries), len(classes))
            for q, c in min(
                (list(zip(order, classes, strict=True)) for order in orders),
                key=lambda pairs: sum(cost[pair].item() for pair in pairs),
            ):
                wanted[image, q] = c
                closest = at(masks[q], drawn)[:candidates].abs().argsort()[:uncertain]
                where = torch.cat([drawn[closest], drawn[candidates:]])
                mask_total = mask_total + mask_terms(masks[q], labels[image] == c, where)
        weights = torch.tensor([1.0] * no_object + [0.1])
        class_total += F.cross_entropy(class_logits[:, layer].mT, wanted, weights)
    mask_count = sum(len(image.unique()) for image in labels)
    return torch.cat([settings.class_weight * class_total[None], mask_total / mask_count])


def head_outputs():
    shapes = [(2, 3, 5, 5), (2, 3, 5, 6), (2, 12, 16, 6)]
    labels = torch.stack(
        [torch.from_numpy(blocks(0, 4)), 2 * torch.from_numpy(blocks(1, 2))]
    ).byte()
    return [torch.randn(shape, requires_grad=True) for shape in shapes], labels


@pytest.mark.parametrize(
    "settings",
    [MaskCriterion(points=200), MaskCriterion(1, 20, 5, 200, uncertain_share=0, focal=True)],
)
def test_losses_equal_the_plain_loops(fixed_points, settings, device):
    outputs, labels = head_outputs()
    losses = settings(*(part.to(device) for part in outputs), labels.to(device))
    actual = torch.stack([losses[f"loss_{name}"] for name in ("class", "mask", "dice")]).cpu()
    expected = plain_losses(settings, fixed_points, *outputs, labels)
    assert_same_with_gradients(actual, expected, outputs, atol=1e-4, rtol=1e-4)


def test_ignored_pixels_reach_no_loss(fixed_points):
    outputs, labels = head_outputs()
    labels[:, :, 32:] = 255
    labels[1] = 255
    sum(MaskCriterion(points=400)(*outputs, labels).values()).backward()
    reached = outputs[2].grad.abs().sum(-1) > 0
    assert reached[0, :, :8].float().mean() > 0.5
    assert not reached[0, :, 9:].any() and not reached[1].any()


def test_a_batch_with_no_label_trains_towards_no_object():
    outputs, labels = head_outputs()
    losses = MaskCriterion(points=50)(*outputs, torch.full_like(labels, 255))
    assert losses["loss_mask"] == losses["loss_dice"] == 0
    assert_close(losses["loss_class"], -2 * 3 * outputs[0].log_softmax(-1)[..., -1].mean())


def test_same_weights_give_the_peers_outputs_and_gradients(config_file):
    pytest.importorskip("transformers")
    from benchmarks.peer import build_peer, peer_state_dict

    cfg = configure(config_file, {"MODEL.TIMM.NAME": "resnet50", "MODEL.PROMPTS.ENABLED": False})
    ours, peer = build_model(cfg), build_peer(cfg, 3)
    for tensor in ours.state_dict().values():
        if tensor.is_floating_point():  # many start at zero or one, which would hide a mix-up
            tensor += 0.03 * torch.randn_like(tensor).clamp(-2, 2) / tensor[0].numel() ** 0.25
    peer.load_state_dict(peer_state_dict(ours))
    ours.double(), peer.double()

    images = (255 * torch.rand(2, 3, 96, 160, dtype=torch.float64)).requires_grad_()
    outputs = ours.outputs(images, "car")
    theirs = peer(pixel_values=ours.backbone.normalise(images))
    masks = mask_logits(outputs["mask_embeddings"][:, -1], outputs["mask_features"])
    actual = torch.cat([masks.flatten(), outputs["class_logits"][:, -1].flatten()])
    expected = torch.cat(
        [theirs.masks_queries_logits.flatten(), theirs.class_queries_logits.flatten()]
    )
    assert_same_with_gradients(actual, expected, [images], atol=1e-4, rtol=1e-4)
