"""Image and label files as people save them, and a user's own label tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from eagle_d2.classes import ClassSet
from eagle_d2.data import LabelFormat, get_dataset
from eagle_d2.errors import InputError
from eagle_d2.media import read_image

from .helpers import blocks, configure, noise, save

CLASSES = ClassSet(("a", "b"))
NAMES = st.sampled_from(["a", "b", "unlisted", "ignore"])
INDEX = {"a": 0, "b": 1, "unlisted": 2, "ignore": 255}
BYTE = st.integers(0, 255)


@given(
    table=st.dictionaries(BYTE, NAMES, min_size=1),
    mode=st.sampled_from(["L", "P", "RGB", "RGBA", "I;16"]),
)
def test_ids_decode_alike_in_every_file_mode(tmp_path_factory, table, mode):
    path = tmp_path_factory.getbasetemp() / "ids.png"
    if mode == "I;16":
        table = {value + 200: name for value, name in table.items()}
    ids = np.array([list(table)], np.uint16 if mode == "I;16" else np.uint8)
    save(path, ids, palette=mode == "P")
    if mode.startswith("RGB"):
        Image.open(path).convert(mode).save(path)
    assert LabelFormat(table).read(path, CLASSES).tolist() == [[INDEX[n] for n in table.values()]]


@given(
    table=st.dictionaries(st.tuples(BYTE, BYTE, BYTE), NAMES, min_size=1, max_size=20),
    mode=st.sampled_from(["RGB", "RGBA", "P"]),
)
def test_colours_decode_alike_in_every_file_mode(tmp_path_factory, table, mode):
    path = tmp_path_factory.getbasetemp() / "colours.png"
    image = Image.fromarray(np.arange(len(table), dtype=np.uint8)[None])
    image.putpalette([value for colour in table for value in colour])
    image.convert(mode).save(path)
    assert LabelFormat(table).read(path, CLASSES).tolist() == [[INDEX[n] for n in table.values()]]


def test_unknown_colours_and_colours_for_ids_name_the_file(tmp_path):
    path = save(tmp_path / "label.png", [[[1, 2, 3], [9, 8, 7]]])
    with pytest.raises(InputError, match=r"label\.png: unknown label colour \(9, 8, 7\)"):
        LabelFormat({(1, 2, 3): "a"}).read(path, CLASSES)
    with pytest.raises(InputError, match=r"label\.png: holds colours"):
        LabelFormat({1: "a", 9: "b"}).read(path, CLASSES)


def test_images_read_as_displayed(tmp_path):
    pixels = noise(0, 4, 6).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # shown turned a quarter clockwise
    Image.fromarray(pixels).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "turned.png"), np.rot90(pixels, -1))
    deep = pixels.astype(np.uint16) * 257
    np.testing.assert_array_equal(read_image(save(tmp_path / "deep é.png", deep)), pixels)
    grey = read_image(save(tmp_path / "grey.png", deep[..., 0]))
    np.testing.assert_array_equal(grey, pixels[..., :1].repeat(3, -1))


def own_dataset(config_file, **entry):
    configure(config_file, {"DATASETS.CUSTOM": [{"NAME": "own", "IMAGES": "own"} | entry]})
    return get_dataset("own")


def test_own_colour_labels_beside_their_images(config_file, root):
    labels = blocks(0, 3)
    for folder in ("day 1", "día 2"):
        save(root / "own" / folder / "a.JPG", noise(0))
        save(
            root / "own" / folder / "a_mask.png",
            np.array([[9, 0, 0], [0, 9, 0], [0, 0, 9]])[labels],
        )
    colours = {"a": [9, 0, 0], "b": [[0, 9, 0], [0, 0, 9]]}
    frames = own_dataset(config_file, LABELS="own", LABEL_SUFFIX="_mask", COLOURS=colours).frames(
        True
    )
    assert len(frames) == 2
    np.testing.assert_array_equal(frames[1].read(CLASSES)[1], labels.clip(0, 1))


def test_labels_in_a_subfolder_are_not_taken_for_images(config_file, root):
    save(root / "own/a.png", noise(0))
    save(root / "own/masks/a.png", blocks(0, 2))
    dataset = own_dataset(config_file, LABELS="own/masks", IDS={"a": 0, "b": 1})
    for labelled in (True, False):
        assert [frame.image for frame in dataset.frames(labelled)] == [str(root / "own/a.png")]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"IDS": {"road": 0}}, "they need LABELS"),
        ({"LABELS": "x", "LABEL_SUFFIX": "_m"}, "is for LABELS with IDS or COLOURS"),
        ({"CLASS_FIELD": "kind"}, "is for LABELS without IDS or COLOURS"),
        ({"LABELS": "x", "UNLABELLED": "void"}, "background or unknown"),
        ({"LABEL": "x"}, "unknown key LABEL"),
        ({"LABELS": "x", "IDS": {"a": 1, "b": [2, 1]}}, "1 is given to both a and b"),
        ({"LABELS": "x", "IDS": {0: "a"}}, "write `name: value`"),
        ({"LABELS": "x", "IDS": {"a": "one"}}, "not an integer"),
        ({"LABELS": "x", "COLOURS": {"a": [1, 2]}}, "not a colour"),
    ],
)
def test_mistakes_in_an_own_data_set(config_file, entry, message):
    with pytest.raises(InputError, match=f"entry 1: .*{message}"):
        own_dataset(config_file, **entry)
