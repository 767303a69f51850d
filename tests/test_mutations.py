"""A thousand damaged files. Each gives a clear error that names it, or else the right result."""

import random
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from eagle_d2.classes import IGNORE, ClassSet
from eagle_d2.classes.scores import Scores, count_confusion
from eagle_d2.config import load_config, restore_config
from eagle_d2.data import LabelFormat
from eagle_d2.errors import InputError
from eagle_d2.media import read_image
from eagle_d2.runtime import read_weights
from eagle_d2.runtime.settings import portable_settings

from .helpers import SAMPLES, blocks, noise, save, train


def mutate(path, count, read, alphabet=bytes(range(256))):
    """What `read` makes of each damaged copy that it does not refuse."""
    whole, generator, results = path.read_bytes(), random.Random(path.name), []
    for _ in range(count):
        at, length = generator.randrange(len(whole)), generator.choice([1, 1, 1, 4, 40])
        new = bytes(generator.choices(alphabet, k=length))
        head, tail = whole[:at], whole[at + length :]
        path.write_bytes(
            generator.choice([head, head + tail, head + new + whole[at:], *[head + new + tail] * 3])
        )
        try:
            results.append(read(path))
        except InputError as error:
            assert path.name in str(error)
    assert len(results) < count
    return results


def test_damaged_png_images(tmp_path):
    for image in mutate(save(tmp_path / "frame.png", noise(0, 16, 16)), 150, read_image):
        assert (image == noise(0, 16, 16)).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "bmp"])
def test_damaged_images_without_checksums(tmp_path, suffix):
    for image in mutate(save(tmp_path / f"frame.{suffix}", noise(0, 8, 8)), 50, read_image):
        assert (image.dtype, image.shape[2]) == (np.uint8, 3)


@pytest.mark.parametrize("kind", ["grey", "palette", "sixteen"])
def test_damaged_labels(tmp_path, kind):
    ids, classes = blocks(0, 3), ClassSet(("a", "b"))
    pixels = np.dstack([ids] * 3).astype(np.uint16) if kind == "sixteen" else ids
    path = save(tmp_path / f"{kind}.png", pixels, palette=kind == "palette")
    label_format = LabelFormat(dict(enumerate("abc")), id_channel=0 if kind == "sixteen" else None)
    for labels in mutate(path, 70, lambda path: label_format.read(path, classes)):
        assert (labels == ids).all()


def test_damaged_configs(config_file):
    for cfg in mutate(config_file, 250, load_config, b" \n\t:-[]{},.'\"!&*#?019eAz\xff\0"):
        assert cfg.is_frozen()


@pytest.mark.parametrize(
    "name", ["checkpoint_1.pth", "release_1.safetensors", "release_2.safetensors"]
)
def test_damaged_weights(tmp_path, name):
    (path := tmp_path / name).write_bytes((SAMPLES / name).read_bytes())
    whole = read_weights(SAMPLES / name)
    for weights in mutate(path, 100, read_weights):
        assert (weights.classes, weights.settings) == (whole.classes, whole.settings)
        assert_close(weights.tensors, whole.tensors, atol=0, rtol=0)


@pytest.mark.parametrize(
    "value", ["0", "0.0", "-1", "1", "()", "[[]]", "''", "None", "{}", "1e999", "True", "x"]
)
def test_no_value_of_any_key_gives_a_traceback(config_file, value):
    keys, refused = portable_settings(load_config(config_file)), 0
    for key in random.Random(value).sample(sorted(keys), 40):
        refused += 1
        with suppress(InputError):
            restore_config("stored", {}, {key: value})
            refused -= 1
    assert refused


def test_pickles_and_offline_machines_get_clear_messages(
    config_file, tmp_path, monkeypatch, capsys
):
    (tmp_path / "old.pkl").write_bytes(b"\x80\x04N.")
    assert train(config_file, {"MODEL.WEIGHTS": tmp_path / "old.pkl"}) == 1
    assert "old.pkl is a pickle" in capsys.readouterr().err
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    assert train(config_file, {"MODEL.TIMM.WEIGHTS": "pretrained"}) == 1
    error = capsys.readouterr().err
    assert "download timm/test_resnet" in error and "set MODEL.TIMM.WEIGHTS to the file" in error


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 2, IGNORE]), st.integers(0, 2)), min_size=1, max_size=40
    )
)
def test_iou_is_intersection_over_union_of_pixel_sets(pixels):
    labels, predictions = np.array(pixels, np.uint8).T
    iou = Scores(ClassSet(("a", "b")), count_confusion(labels, predictions, 3)).iou()
    for index, name in enumerate(iou):
        true = {at for at, (label, _) in enumerate(pixels) if label == index}
        said = {
            at for at, (label, guess) in enumerate(pixels) if guess == index and label != IGNORE
        }
        expected = 100 * len(true & said) / len(true | said) if true | said else np.nan
        assert iou[name] == pytest.approx(expected, nan_ok=True)
