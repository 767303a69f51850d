"""Every network and method, and prediction, on a pretended GPU."""

import threading

import numpy as np
import pytest
import torch
from detectron2.modeling import META_ARCH_REGISTRY, build_model
from numpy.testing import assert_array_equal

from eagle_d2 import Predictor, Trainer, modeling
from eagle_d2.adaptation import ADAPTATION_REGISTRY
from eagle_d2.errors import InputError, WriteError
from eagle_d2.media import Box, rasters, video
from eagle_d2.networks import detail_net, feature_cache
from eagle_d2.runtime import passes, pipeline
from eagle_d2.runtime.outputs import geotiff, pictures

from .helpers import (
    COLOURS,
    DEEPLAB,
    DETAIL_NET,
    FROZEN_VIT,
    IMAGE,
    METHOD_NEEDS,
    NAMING_NET,
    blocks,
    configure,
    noise,
    save,
    write_map,
    write_video,
)
from .pretended_gpu import GPU, DeviceError, is_on_gpu, pretended_gpu
from .test_output_folders import contents

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the real GPU is tested instead")

ON_GPU = {"MODEL.DEVICE": "cuda"}
NO_METHODS = {"ADAPTATION.METHODS": ()}
TINY = {
    "MODEL.PROMPTS.CLIP_MODEL": "tiny-vit",
    "MODEL.DAFORMER.HIDDEN_DIM": 16,
    "MODEL.DENSE_CLIP.HIDDEN_DIM": 16,
    "MODEL.DETAIL_NET.HIDDEN_DIM": 16,
}
NETWORKS = {
    name: {"MODEL.META_ARCHITECTURE": name}
    for name, kind in META_ARCH_REGISTRY
    if kind.__module__.startswith(modeling.__name__) and kind.learns
} | {"NamingNet": NAMING_NET}
VARIANTS = {
    "CLIP's ResNet": NETWORKS["DenseCLIP"] | {"MODEL.PROMPTS.CLIP_MODEL": "tiny-resnet"},
    "MiT": NETWORKS["DAFormer"]
    | {"MODEL.BACKBONE.NAME": "MiT", "MODEL.MIT.SIZE": "b0", "MODEL.MIT.WEIGHTS": "random"},
    "cached ViT": FROZEN_VIT
    | {"MODEL.TIMM.CACHE_FEATURES": True, "TEST.CACHE_FEATURES": True, "DATALOADER.CROP_POOL": 4},
    "two paths": DETAIL_NET | {"MODEL.BACKBONE.NAME": "TwoPaths"},
    "polar view": DEEPLAB | {"TEST.POLAR": True},
    "memory bank": DETAIL_NET | {"ADAPTATION.CROSS_VIEW.MEMORY_BANK": 8},
}


def train_and_predict(config_file, settings, stop_after=None):
    """Training ends with scoring. With `stop_after`, its last steps are done again by resuming."""
    cfg = configure(config_file, TINY | ON_GPU | settings)
    trainer = Trainer(cfg)
    trainer.train()
    if stop_after is not None:
        (trainer.directory / "model_final.pth").unlink()
        trainer = Trainer(cfg)
        trainer.resume_or_load()
        assert trainer.start_iter == stop_after
        trainer.train()
    assert all(map(is_on_gpu, [*trainer.objective.parameters(), *trainer.model.buffers()]))
    classes = "tree|bush,lake,other" if trainer.model.open_vocabulary else None
    predictor = Predictor(trainer.directory, settings=ON_GPU, classes=classes)
    assert predictor(IMAGE).shape == IMAGE.shape[:2]


@pytest.mark.parametrize("name", NETWORKS | VARIANTS)
def test_every_network_stays_on_its_device(config_file, tiny_advisers, name):
    with pretended_gpu() as calls:
        train_and_predict(config_file, (NETWORKS | VARIANTS)[name] | {"SOLVER.MAX_ITER": 3})
    assert calls["conv2d", True]


def test_the_network_that_does_not_learn_stays_on_its_device(config_file):
    settings = {"MODEL.META_ARCHITECTURE": "ZeroShotCLIP", "DATASETS.TRAIN": ()}
    with pretended_gpu():
        model = build_model(configure(config_file, TINY | ON_GPU | settings | NO_METHODS)).eval()
        assert is_on_gpu(model([{"image": torch.zeros(3, 48, 64)}])[0]["sem_seg"])


@pytest.mark.parametrize("name", [name for name, _ in ADAPTATION_REGISTRY])
def test_every_method_stays_on_its_device(config_file, colour_model, name):
    settings = DETAIL_NET | METHOD_NEEDS.get(name, {})
    settings |= {
        "ADAPTATION.METHODS": (name,),
        "ADAPTATION.DISTILLATION.TEACHER": colour_model,
        "SOLVER.MAX_ITER": 10,  # enough for every stage
        "SOLVER.CHECKPOINT_PERIOD": 7,
    }
    with pretended_gpu():
        train_and_predict(config_file, settings, stop_after=7)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda maps: maps + torch.zeros(maps.shape[-1]),
        lambda maps: maps.cpu(),
        lambda maps: maps * maps.detach().numpy().max(),
        lambda maps: maps.double().float(),
        lambda maps: maps * torch.zeros(()).add_(maps.mean()),
        lambda maps: maps * torch.ones(2)[maps.new_zeros(1).long()].item(),
    ],
    ids=["constant", "result", "NumPy", "float64", "sum", "table"],
)
def test_a_mistake_is_found(config_file, monkeypatch, mistake):
    enlarged = detail_net._enlarged
    monkeypatch.setattr(detail_net, "_enlarged", lambda maps: enlarged(mistake(maps)))
    with pretended_gpu(), pytest.raises(DeviceError):
        train_and_predict(config_file, DETAIL_NET | NO_METHODS)


@pytest.mark.parametrize("memory, reads", [(2**30, 2), (0, 4)])
def test_cached_features_stay_on_the_device_if_they_fit(monkeypatch, memory, reads):
    keys, read = [], feature_cache.cached_tensors
    monkeypatch.setattr(
        feature_cache, "cached_tensors", lambda *arguments: keys.append(1) or read(*arguments)
    )
    with pretended_gpu(memory), torch.no_grad():
        model, images = torch.nn.Conv2d(3, 4, 1).to(GPU), torch.rand(2, 3, 8, 8, device=GPU)
        cache = feature_cache.FeatureCache("test")
        for _ in range(2):
            (maps,) = cache.maps(images, lambda part: [model(part)], model)
            assert torch.allclose(maps, model(images), atol=1e-6)
    assert len(keys) == reads


@pytest.fixture
def footage(tmp_path, monkeypatch):
    """Photos, a video and maps, of which one has a hole, one is in strips and one is damaged."""
    monkeypatch.setattr(pipeline, "_MAP_PART", 1024)
    for index in range(4):
        save(tmp_path / f"in/{index}.png", COLOURS[blocks(index, 3)])
    write_video(tmp_path / "in/video.mp4", [COLOURS[blocks(index, 3)] for index in range(9)])
    image = COLOURS[blocks(0, 3, 1104, 2208)].astype(np.uint8)
    write_map(tmp_path / "in/strips.tif", image[:256])
    image[:300, 100:900] = 0
    write_map(tmp_path / "in/tiles.tif", image, nodata=0, tiled=True)
    whole = save(tmp_path / "in/damaged.jpg", noise(0, 256, 512))
    whole.with_suffix(".jgw").write_text("0.1\n0\n0\n-0.1\n500000\n5000000\n")
    content = whole.read_bytes()
    whole.write_bytes(content[:20_000] + b"\xff\xd9" * 50 + content[20_100:])
    return tmp_path / "in"


def test_a_job_gives_the_cpus_files_while_it_reads_and_writes_in_threads(
    predict, footage, tmp_path, monkeypatch
):
    options = [footage, "--scale", 0.5, "--set", "SOLVER.AMP.ENABLED", False]
    threads = {}
    for owner, name in [
        (video.Video, "_displayed"),
        (rasters.Raster, "read"),
        (geotiff.MapResult, "add"),
        (pictures, "overlay"),
    ]:
        original = getattr(owner, name)

        def noted(*arguments, name=name, original=original):
            threads.setdefault(name, set()).add(threading.current_thread())
            return original(*arguments)

        monkeypatch.setattr(owner, name, noted)
    assert predict(*options, output="cpu") == 1
    assert threads["read"] == threads["add"] == {threading.main_thread()}
    threads.clear()
    with pretended_gpu():
        assert predict(*options, "--set", "MODEL.DEVICE", "cuda") == 1
    assert contents(tmp_path / "out") == contents(tmp_path / "cpu")
    assert len(threads.pop("overlay")) > 2
    assert len(threads) == 3 and threading.main_thread() not in set().union(*threads.values())


@pytest.mark.parametrize("name", ["video.mp4", "tiles.tif", "."])
def test_an_error_in_a_writing_thread_stops_the_job(predict, footage, monkeypatch, capsys, name):
    def full(*_):
        raise WriteError("here", "No space left")

    monkeypatch.setattr(pictures, "overlay", full)
    monkeypatch.setattr(geotiff.MapResult, "add", full)
    with pretended_gpu():
        assert predict(footage / name, "--scale", 0.5, "--set", "MODEL.DEVICE", "cuda") == 1
    assert "No space left\nWhat is finished is kept" in capsys.readouterr().err
    assert not list((footage.parent / "out").glob("*.mp4"))


def test_only_pixels_class_indices_and_confidence_cross_to_and_from_the_device(colour_model):
    image = COLOURS[blocks(0, 3, 960, 1280)].astype(np.uint8)
    with pretended_gpu() as calls:
        predictor = Predictor(colour_model, 0.5, ON_GPU)
        calls.clear()
        ids = predictor(image)
        assert calls["interpolate", True] and not calls["interpolate", False]
        assert calls["bytes moved", False] == 2 * ids.nbytes
        assert calls["bytes moved", True] < 1.2 * image.nbytes
        assert_array_equal(predictor.probabilities(image).argmax(0), ids)


def test_a_mosaic_is_probed_on_the_device(colour_model):
    with pretended_gpu() as calls:
        Predictor(colour_model, settings=ON_GPU).scale_of(noise(0, 2500, 2500).astype(np.uint8))
    assert calls["conv2d", True] and not calls["conv2d", False] + calls["__matmul__", False]


@pytest.mark.parametrize("gigabytes, batches", [(2, [2] * 8), (8, [8, 8]), (80, [16])])
def test_batches_of_tiles_follow_the_memory(colour_model, network_passes, gigabytes, batches):
    settings = ON_GPU | {"TEST.TILE_SIZE": 512, "TEST.TILE_OVERLAP": 0}
    with pretended_gpu(gigabytes * 2**30):
        Predictor(colour_model, 1, settings)(np.zeros((2048, 2048, 3), np.uint8))
    assert [shape[0] for shape in network_passes] == batches


def test_a_batch_that_does_not_fit_is_halved():
    tried, tiles, runner = [], torch.rand(8, 3, 4, 4), passes.Passes(torch.device("cpu"))

    def network(batch, most=3):
        tried.append(len(batch))
        if len(batch) > most:
            raise torch.OutOfMemoryError
        return batch

    assert runner.run(network, list(tiles)).equal(tiles) and tried == [8, 4, 2, 2, 2, 2]
    assert runner.batch_size(Box.of((4, 4)).area) == 2
    with pytest.raises(InputError, match=r"smaller TEST\.TILE_SIZE"):
        runner.run(lambda batch: network(batch, 0), list(tiles))
