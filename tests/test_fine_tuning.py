"""Starting from a model with other classes."""

import pytest
import torch
from detectron2.modeling import build_model
from torch.testing import assert_close

from eagle_d2.runtime import Weights

from .helpers import DEEPLAB, DETAIL_NET, configure

NETWORKS = {
    # As many channels as classes, so that no layer is known by its shape alone.
    "DetailNet": DETAIL_NET | {"MODEL.DETAIL_NET.HIDDEN_DIM": 4, "MODEL.DETAIL_NET.DETAIL_DIM": 4},
    "DeepLabV2": DEEPLAB,
    "DAFormer": {"MODEL.META_ARCHITECTURE": "DAFormer", "MODEL.DAFORMER.HIDDEN_DIM": 8},
    "closed EAGLE": {"MODEL.PROMPTS.ENABLED": False},
    "DenseCLIP": {
        "MODEL.META_ARCHITECTURE": "DenseCLIP",
        "MODEL.PROMPTS.CLIP_MODEL": "tiny-vit",
        "MODEL.DENSE_CLIP.HIDDEN_DIM": 16,
    },
}
OLD = ("road", "building", "tree")


def fine_tuned(config_file, network, classes):
    old, new = (
        build_model(configure(config_file, network | {"DATASETS.CLASSES": names})).eval()
        for names in (OLD, classes)
    )
    start = {name: tensor.clone() for name, tensor in new.state_dict().items()}
    Weights("old", config_file, old.state_dict(), [*OLD, "other"], {}).load_into(new, True)
    return old, new, start


@pytest.mark.parametrize("network", NETWORKS)
@torch.no_grad()
def test_reordered_classes_keep_their_masks(config_file, network):
    old, new, _ = fine_tuned(config_file, NETWORKS[network], ("Tree", "road", "BUILDING"))
    images = torch.randint(256, (1, 3, 64, 64))
    expected = old.probabilities(images, "drone")[:, [2, 0, 1, 3]]
    assert_close(new.probabilities(images, "drone"), expected)


@pytest.mark.parametrize("classes", [("water", "building", "road"), ("water", "road")])
@pytest.mark.parametrize("network", ["DetailNet", "closed EAGLE"])
def test_a_new_class_starts_as_new(config_file, network, classes):
    old, new, start = fine_tuned(config_file, NETWORKS[network], classes)
    before, after = old.classifier.weight, new.classifier.weight
    assert_close(after[0], start["classifier.weight"][0])
    assert_close(after[len(classes) - 1], before[0])
    assert_close(after[len(classes) :], before[3:])  # `other`, and a query's "no object"


def test_a_users_own_network_is_moved_too(config_file):
    settings = {"MODEL.META_ARCHITECTURE": "BrightestChannel"}
    model = build_model(configure(config_file, settings | {"DATASETS.CLASSES": ("tree", "road")}))
    stored = {"mixing.weight": torch.arange(9.0).view(3, 3, 1, 1)}
    Weights("old", config_file, stored, ["road", "tree", "other"], {}).load_into(model, True)
    assert_close(model.mixing.weight, stored["mixing.weight"][[1, 0, 2]])
