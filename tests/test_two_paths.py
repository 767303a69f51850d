"""The backbone of `fast`, against timm's models, and its storage in bytes."""

import subprocess
import sys

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from eagle_d2.errors import InputError
from eagle_d2.networks.backbones import two_paths
from eagle_d2.networks.eight_bits import rounded_to_bytes, to_bytes
from eagle_d2.runtime.release_format import read_release, write_release

from .helpers import IMAGE, save


@torch.no_grad()
def test_both_paths_give_what_timm_gives(monkeypatch):
    published = {
        name: timm.create_model(name, **options).eval()
        for name, options in (
            (two_paths.TRANSFORMER, {"dynamic_img_size": True}),
            (two_paths.RESNET, {}),
        )
    }
    for model in published.values():
        for name, tensor in model.state_dict().items():
            if tensor.ndim == 1 and not name.startswith("norm."):  # scales, shifts and statistics
                tensor.uniform_(0.2, 0.6)
    monkeypatch.setattr(two_paths, "_published", published.get)
    monkeypatch.setattr(two_paths, "rounded_to_bytes", lambda matrix: matrix)
    backbone, images = two_paths.TwoPaths().eval(), torch.rand(2, 3, 64, 96) * 255
    fine, middle, gist = backbone(images).values()

    transformer, resnet = published.values()
    images = backbone.normalise(images)
    del resnet.layer1[1], resnet.layer3[1]
    expected = resnet.forward_intermediates(images, indices=[2, 3], intermediates_only=True)
    assert_close([fine, middle], expected, atol=1e-3, rtol=1e-3)
    shrunk = F.interpolate(images, (28, 42), mode="bilinear", antialias=True)
    blocks = transformer.get_intermediate_layers(shrunk, [5, 8, 11], reshape=True, norm=True)
    assert_close(gist, torch.cat(blocks, 1), atol=2e-3, rtol=0)


def test_one_file_cannot_stand_for_both_downloads():
    with pytest.raises(InputError, match="starts from two models"):
        two_paths.TwoPaths(weights="resnet.safetensors")


@given(st.integers(0, 999), st.integers(-8, 4))
def test_rounding_is_close_and_done_once(seed, exponent):
    matrix = torch.randn(5, 9, generator=torch.Generator().manual_seed(seed)) * 10.0**exponent
    matrix[0] = 0
    rounded = rounded_to_bytes(matrix)
    assert ((rounded - matrix).abs() <= matrix.abs().amax(1, keepdim=True) / 250).all()
    assert_close(to_bytes(rounded), to_bytes(matrix), atol=0, rtol=0)


def test_a_file_holds_rounded_matrices_exactly_in_a_byte_each(tmp_path):
    tensors = {"rounded": rounded_to_bytes(torch.randn(200, 500)), "free": torch.randn(8, 8)}
    write_release(tmp_path / "a.safetensors", tensors, {"settings": {}})
    read = read_release(tmp_path / "a.safetensors")[0]
    assert_close(read, tensors | {"free": tensors["free"].half()}, atol=0, rtol=0)
    assert (tmp_path / "a.safetensors").stat().st_size < 102_000


def test_fast_needs_neither_timm_nor_a_download(tmp_path):
    program = (
        "import sys; from eagle_d2 import Predictor;"
        "sys.modules.update(timm=None, huggingface_hub=None, open_clip=None);"
        "print(Predictor('street_to_uavid/fast')(sys.argv[1]).shape)"
    )
    command = [sys.executable, "-c", program, save(tmp_path / "a.png", IMAGE)]
    assert subprocess.check_output(command, text=True) == "(48, 64)\n"
