import dataclasses
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from eagle_d2.data import CropStream, frame_cache, town
from eagle_d2.data.augmentation import RandomCrop
from eagle_d2.data.pasting import Pasting
from eagle_d2.runtime.scale import WorkingScale

from .helpers import COLOURS, blocks, configure, noise, save


@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    short_edge=st.integers(1, 200),
)
def test_crops_keep_image_and_label_together(seed, shape, short_edge):
    rows, columns = np.indices(shape)
    labels = (10 * (2 * rows >= shape[0]) + 20 * (2 * columns >= shape[1])).astype(np.uint8)
    crop = RandomCrop((32, 48), (short_edge, short_edge))
    image, cropped = crop(np.dstack([labels] * 3), labels, np.random.default_rng(seed))
    assert image.shape == (32, 48, 3) and set(cropped.flat) <= {0, 10, 20, 30, 255}
    np.testing.assert_array_equal(cropped == 255, image[..., 0] > 100)
    scaled = np.clip(np.round(np.multiply(shape, short_edge / min(shape))), 1, (32, 48))
    assert (cropped != 255).sum() == scaled.prod()
    # Interpolation blends the image near a boundary, but never past the middle.
    assert np.abs(image[..., 0].astype(int) - cropped)[
        cropped != 255
    ].max() <= 15 or short_edge < min(shape)


@given(seed=st.integers(0, 1000))
def test_rotation_turns_image_and_label_alike(seed):
    labels = (50 * blocks(seed, 5, 64, 64)).astype(np.uint8)
    crop = RandomCrop((64, 64), (64, 64), flip=False, rotation=180)
    image, turned = crop(np.dstack([labels] * 3), labels, np.random.default_rng(seed))
    assert set(turned.flat) <= set(labels.flat)
    assert (image[..., 0] == turned).mean() > 0.8 and not np.array_equal(turned, labels)


def test_a_stream_ignores_workers_and_resumes_in_place(config_file):
    stream = CropStream.source(configure(config_file))
    unbroken = list(islice(stream.batches(3), 4))
    resumed = list(islice(dataclasses.replace(stream, workers=2).batches(3, first_step=2), 2))
    torch.testing.assert_close([batch[:3] for batch in resumed], [b[:3] for b in unbroken[2:]])
    reseeded = CropStream.source(configure(config_file, {"SEED": 1}))
    assert not torch.equal(next(reseeded.batches(3)).images, unbroken[0].images)


def test_cached_frames_give_the_same_crops_and_follow_their_files(config_file, root, monkeypatch):
    monkeypatch.setattr(frame_cache, "_LARGE_FILE_BYTES", 0)
    for seed, build in enumerate((CropStream.source, CropStream.target), 98):
        cached, plain = (
            build(configure(config_file, {"DATALOADER.CACHED_FRAMES": n})) for n in (4, 0)
        )
        assert (len(cached.cached_images), len(plain.cached_images)) == (4, 0)
        torch.testing.assert_close(next(cached.batches(10))[:3], next(plain.batches(10))[:3])
        save(root / "street/labels/0.png", blocks(seed, 3))
        save(root / "air/images/0.png", noise(seed))
        torch.testing.assert_close(next(cached.batches(10))[:3], next(plain.batches(10))[:3])


def test_each_epoch_shows_every_frame_once(config_file):
    stream = CropStream.source(configure(config_file))
    stream.crop = RandomCrop((48, 64), (48, 48), flip=False)
    epochs = [
        [bytes(label.numpy()) for label in batch.labels] for batch in islice(stream.batches(5), 2)
    ]
    expected = sorted(bytes(frame.read_labels(stream.classes)) for frame in stream.frames)
    assert sorted(epochs[0]) == sorted(epochs[1]) == expected
    assert epochs[0] != epochs[1]


def test_paired_views_show_one_town():
    car, drone = town.render_pair(3)
    sky = town.CATEGORIES.index("sky")
    assert (car.labels == sky).any() and not (drone.labels == sky).any()
    assert set(drone.labels.flat) == set(range(len(town.CATEGORIES))) - {sky}
    np.testing.assert_array_equal(drone.image, town.render_view(3, "drone").image)


def test_the_town_is_seen_in_true_perspective():
    scene = town.Town(0)
    half_size, colour = np.array([2.0, 1, 3]), np.zeros(3)
    camera = town.Camera((0, 0, 5), 0, 0, field_of_view=90, height=200, width=200)
    for distance in (10, 20):
        scene.solids = [town.Solid("car", np.array([0, distance + 1, 5]), half_size, colour)]
        rendering = town.render(scene, camera)
        seen = rendering.labels == town.CATEGORIES.index("car")
        # The focal length is 100 pixels, and the near face measures 4 by 6 metres.
        assert (seen.any(0).sum(), seen.any(1).sum()) == (400 / distance, 600 / distance)
        np.testing.assert_allclose(rendering.depth[seen], distance)
    np.testing.assert_allclose(rendering.depth[199], 5 * 100 / 99.5)  # the ground


@pytest.mark.parametrize(
    ("ignore", "classes", "tree"),
    [(False, ("tree", "terrain"), 0), (True, ("tree", "terrain"), 255), (True, ("tree",), 255)],
)
def test_camvid_trees_may_be_grass(config_file, root, ignore, classes, tree):
    save(root / "camvid/train/a.png", noise(0))
    save(root / "camvid/trainannot/a.png", np.array([5, 0])[blocks(0, 2)])  # tree and sky
    overrides = {
        "DATASETS.TRAIN": ("camvid_train",),
        "DATASETS.CLASSES": classes,
        "DATASETS.IGNORE_MIXED_LABELS": ignore,
    }
    stream = CropStream.source(configure(config_file, overrides))
    labels = stream.frames[0].read_labels(stream.classes)
    np.testing.assert_array_equal(labels, np.array([tree, len(classes)])[blocks(0, 2)])


def test_only_a_share_of_the_crops_is_turned():
    labels = np.zeros((32, 32), np.uint8)
    labels[16:] = 1
    crop = RandomCrop((32, 32), (32, 32), rotation=180, rotation_share=0.25)
    crops = [crop(np.dstack([labels] * 3), labels, np.random.default_rng(n))[1] for n in range(200)]
    assert 35 < sum((cropped != labels).any() for cropped in crops) < 65


def test_a_restyled_object_has_other_colours_and_a_shadow_that_is_not_labelled():
    person = np.zeros((40, 14, 4), np.float32)
    person[..., 3] = 255
    image, labels = np.full((99, 99, 3), 200, np.uint8), np.full((99, 99), 2, np.uint8)
    labels[50, 50], shirts, shadows = 0, set(), 0
    for seed in range(20):
        pasting, random = Pasting(1, (0,), (30, 30), 1, 1), np.random.default_rng(seed)
        pixels, after = pasting(image, labels, [person], random)
        rows = np.nonzero(after == 1)[0]
        assert not len(rows) or 30 <= np.ptp(rows) < 42
        shirts.add(tuple(pixels[45, 50]))
        shadows += (pixels[after != 1] < 160).any()
    assert len(shirts) > 5 and 1 < shadows < len(shirts) and (image == 200).all()


def test_frames_are_cached_if_a_run_crops_each_many_times(config_file):
    for steps, pool, cached in ((2, 0, False), (9999, 0, True), (9999, 8, False)):
        settings = {"SOLVER.MAX_ITER": steps, "DATALOADER.CROP_POOL": pool}
        assert bool(CropStream.source(configure(config_file, settings)).cached_images) == cached


def test_pasted_objects_are_small_and_stand_on_their_ground(config_file, root):
    labels = np.full((200, 200), 2)
    labels[100:], labels[10:90, 20:60] = 0, 1  # a tall tree in the sky, above a road
    for index in range(5):
        save(root / f"street/images/{index}.png", COLOURS[labels])
        save(root / f"street/labels/{index}.png", labels)
    overrides = {
        "INPUT.PASTE.CLASS": "tree",
        "INPUT.PASTE.HEIGHTS": (10, 16),
        "INPUT.PASTE.COUNT": 1,
    }
    stream = CropStream.source(configure(config_file, overrides))
    image, before, pasted = COLOURS[labels].astype(np.uint8), labels.astype(np.uint8), 0
    for seed in range(30):
        pixels, after = stream.pasting(image, before, stream.objects, np.random.default_rng(seed))
        assert np.abs(pixels.astype(int) - image)[after == before].max() < 25
        if len(rows := np.nonzero(after != before)[0]):
            pasted += 1
            assert rows.min() > 85 and np.ptp(rows) < 26
            assert pixels[after != before][:, 1].max() > 120  # green
    assert 5 < pasted < 25
    unpasted = CropStream.source(configure(config_file))
    assert any((stream[n].labels != unpasted[n].labels).any() for n in range(20))


@pytest.mark.parametrize("short_edge", [7, 45])
def test_a_tall_frame_is_resized_as_pillow_does(short_edge):
    frame = noise(0, 2400, 30).astype(np.uint8)
    scaled = WorkingScale(short_edge, 8192).apply(torch.from_numpy(frame))
    plane = Image.fromarray(frame[..., 1].astype(np.float32))
    expected = plane.resize((short_edge, 80 * short_edge), Image.BILINEAR)
    np.testing.assert_allclose(scaled[1], expected, atol=0.1)
