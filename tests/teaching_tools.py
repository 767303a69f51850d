"""Made-up footage of three colours, and a tiny base model with random weights."""

import json
from functools import partial

import numpy as np
import torch

from eagle_d2.networks import DetailNet
from eagle_d2.networks.backbones import TimmStages
from eagle_d2.runtime import Weights
from eagle_d2.runtime.assembly import network_arguments
from eagle_d2.runtime.settings import IMPLIED, LOCAL
from eagle_d2.runtime.teaching import write_model

from .helpers import FROZEN_VIT

NAMES = ("pond", "lawn", "roof")
COLOURS = np.array([(30, 60, 200), (40, 190, 50), (210, 50, 40)])
SIZE = (96, 128)


def truth(seed):
    return np.random.default_rng(seed).permutation(12).reshape(3, 4).repeat(32, 0).repeat(32, 1) % 3


def photo(ids):
    return (COLOURS[ids] + np.random.default_rng(0).integers(-20, 20, (*ids.shape, 3))).astype("u1")


def write_base(path):
    sizes = {"INPUT.MIN_SIZE_TEST": 192, "TEST.TILE_SIZE": 160, "TEST.PIXEL_METRES": 0.05}
    settings = json.loads(json.dumps({**IMPLIED, **FROZEN_VIT, **sizes}))
    torch.manual_seed(0)
    backbone = partial(TimmStages, name="test_vit", weights="random", stages=(0, 1))
    network = DetailNet(**network_arguments(DetailNet, {**LOCAL, **settings}, backbone))
    write_model(path, Weights("base", path, network.state_dict(), network.classes.names, settings))
    return path
