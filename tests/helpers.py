import csv
import json
import multiprocessing
import os
import subprocess
from pathlib import Path

import av
import cv2
import numpy as np
import open_clip
import rasterio
import timm
import torch
import yaml
from PIL import Image

from eagle_d2.cli import main
from eagle_d2.config import load_config
from eagle_d2.data import Dataset, LabelFormat, Layout, register_dataset

REPOSITORY = Path(__file__).parent.parent
CONFIGS = REPOSITORY / "configs"
SAMPLES = REPOSITORY / "tests/samples"
COLOURS = np.array([[200, 40, 40], [40, 200, 40], [40, 40, 200]])  # of road, tree and other
# Nothing is downloaded.
RANDOM_WEIGHTS = {
    "MODEL.TIMM.WEIGHTS": "random",
    "MODEL.MIT.WEIGHTS": "random",
    "MODEL.PROMPTS.CLIP_MODEL": "ViT-S-32-alt",
    "MODEL.PROMPTS.CLIP_WEIGHTS": "random",
}
# Even open_clip's smallest models would take seconds. Only this process knows these.
_TEXT = {"context_length": 77, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2}
TINY_CLIPS = {
    "tiny-vit": {"image_size": 64, "layers": 4, "width": 64, "patch_size": 16},
    "tiny-resnet": {"image_size": 64, "layers": [1, 1, 1, 1], "width": 8, "patch_size": None},
}
TINY_SIGLIP = "tiny-SigLIP2"
NAMING_NET = {"MODEL.META_ARCHITECTURE": "NamingNet", "MODEL.PROMPTS.CLIP_MODEL": TINY_SIGLIP}
AST_LAYERS = {"MODEL.AST.SIM_LAYER": "layer1", "MODEL.AST.NORM_LAYER": "layer2"}
DEEPLAB = {"MODEL.META_ARCHITECTURE": "DeepLabV2", "MODEL.BACKBONE.NAME": "TimmStages"}
# What a method needs beyond the tiny config. One that is not listed needs nothing.
METHOD_NEEDS = {
    "RegionCrossView": {
        "ADAPTATION.REGIONS.ENCODER": "test_vit",
        "ADAPTATION.REGIONS.ENCODER_WEIGHTS": "random",
        "ADAPTATION.REGIONS.SIZE": 128,
        "ADAPTATION.REGIONS.CROPS": 8,
        "ADAPTATION.REGIONS.BANK_SIZE": 30,
        "ADAPTATION.REGIONS.SUBSPACE_DIM": 4,
    },
    "AST": AST_LAYERS | {"MODEL.TIMM.NAME": "test_resnet", "MODEL.TIMM.STAGES": (1, 2, 3, 4)},
    "DADA": DEEPLAB | {"MODEL.DEEPLAB.DEPTH": True, "DATASETS.TRAIN": ("street_with_depth",)},
    "ClipNaming": {"DATASETS.UNSEEN": ("tree",), "DATASETS.UNSEEN_NAMES_KNOWN": True},
}
DETAIL_NET = {
    "MODEL.META_ARCHITECTURE": "DetailNet",
    "MODEL.BACKBONE.NAME": "TimmStages",
    "MODEL.DETAIL_NET.HIDDEN_DIM": 16,
    "MODEL.DETAIL_NET.DETAIL_DIM": 8,
}
FROZEN_VIT = DETAIL_NET | {
    "MODEL.TIMM.NAME": "test_vit",
    "MODEL.TIMM.STAGES": (0, 1),
    "MODEL.TIMM.FROZEN": True,
    "MODEL.DETAIL_NET.DROPOUT": 0.2,
}
# The run that wrote the files in SAMPLES, after 60 steps and at its end.
SAMPLE_RUN = DETAIL_NET | {
    "MODEL.TIMM.STAGES": (0,),
    "ADAPTATION.METHODS": ("SelfTraining",),
    "SOLVER.MAX_ITER": 64,
    "SOLVER.CHECKPOINT_PERIOD": 60,
    "SOLVER.BASE_LR": 0.01,
}


@timm.models.register_model
def tiny_siglip_trunk(**options):
    sizes = {"img_size": 32, "depth": 1, "embed_dim": 32, "num_heads": 2}
    return timm.models.vit_base_patch16_siglip_224(**options | sizes)


def register_tiny_clips(folder):
    siglip = open_clip.get_model_config("ViT-B-16-SigLIP2") | {"embed_dim": 32}
    siglip["vision_cfg"] |= {"image_size": 32, "timm_model_name": "tiny_siglip_trunk"}
    siglip["text_cfg"] |= _TEXT | {"vocab_size": 300}
    (folder / f"{TINY_SIGLIP}.json").write_text(json.dumps(siglip))
    for name, vision in TINY_CLIPS.items():
        layout = {"embed_dim": 32, "vision_cfg": vision, "text_cfg": _TEXT}
        (folder / f"{name}.json").write_text(json.dumps(layout))
    open_clip.add_model_config(folder)


def words(overrides):
    return [str(word) for pair in overrides.items() for word in pair]


def configure(path, overrides=None):
    return load_config(path, words(overrides or {}))


def save(path, pixels, palette=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.asarray(pixels)
    if pixels.dtype == np.uint16 and pixels.ndim == 3:
        cv2.imwrite(str(path), pixels[..., ::-1])
        return path
    image = Image.fromarray(pixels if pixels.dtype == np.uint16 else pixels.astype(np.uint8))
    if palette:
        image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    image.save(path)
    return path


def write_video(path, frames, rate=25, codec="h264", options=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate, options)
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = *frames[0].shape[:2], "yuv444p"
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame.astype(np.uint8), "rgb24")))
        file.mux(stream.encode())
    return path


def write_map(path, image, crs=32633, origin=(500_000, 5_000_000), pixel=0.1, mask=None, **profile):
    """From (H, W, bands). With no `origin`, it is not georeferenced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, count = image.shape
    if origin is not None:
        transform = rasterio.Affine(pixel, 0, origin[0], 0, -pixel, origin[1])
        profile = {
            "crs": crs and rasterio.CRS.from_user_input(crs),
            "transform": transform,
        } | profile
    with rasterio.open(path, "w", None, width, height, count, dtype=image.dtype, **profile) as file:
        file.write(image.transpose(2, 0, 1))
        if mask is not None:
            file.write_mask(mask)
    return path


def pixels(path):
    return np.asarray(Image.open(path))


def map_ids(path):
    with rasterio.open(path) as file:
        return file.read(1)


def rows(directory, name="areas.csv"):
    with (directory / name).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def browsed(page, probe):
    """The page as Chromium holds it once it has loaded, with the script `probe` added."""
    page.write_text(page.read_text(encoding="utf-8") + probe, encoding="utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--dump-dom",
        "--virtual-time-budget=5000",
        f"--user-data-dir={page.parent / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = ["chromium", *flags, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def quick_processes():
    """They start in no seconds. All tests share one server, which takes the first list it gets."""
    context = multiprocessing.get_context("forkserver")
    tests = [f"{__package__}.{name}" for name in ("test_durability", "test_team")]
    context.set_forkserver_preload([*tests, "torch._dynamo", "torch.utils.tensorboard"])
    return context


def blocks(seed, count, height=48, width=64):
    """An index map of 16-pixel squares."""
    cells = np.random.default_rng(seed).integers(0, count, (height // 16, width // 16))
    return cells.repeat(16, 0).repeat(16, 1)


def noise(seed, height=48, width=64):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3))


LABELS = blocks(0, 3)
IMAGE = COLOURS[LABELS].astype(np.uint8)


def write_own_folders(root, directory):
    """Each class has a colour, so that a few steps can learn it."""
    for offset, folder in enumerate(("street", "air", "scored")):
        for index in range(5):
            labels = blocks(10 * offset + index, 3)
            save(root / folder / "images" / f"{index}.png", COLOURS[labels] + noise(index) // 8)
            if folder != "air":
                save(root / folder / "labels" / f"{index}.png", labels)
            if folder == "street":
                save(
                    root / folder / "depth" / f"{index}.png", (500 + 900 * labels).astype(np.uint16)
                )
    layout = Layout(
        "images", "labels", LabelFormat.from_names(["road", "tree", "sky"]), depth=("depth",)
    )
    register_dataset(Dataset("street_with_depth", "street", [layout]))
    ids = {"road": 0, "tree": 1, "sky": 2}
    config = {
        "MODEL": {
            "DEVICE": "cpu",
            "TIMM": {"NAME": "test_resnet", "WEIGHTS": "random", "PYRAMID_CHANNELS": 32},
            "MASK_FORMER": {
                "HIDDEN_DIM": 64,
                "NUM_HEADS": 2,
                "NUM_QUERIES": 6,
                "ENCODER_LAYERS": 1,
                "ENCODER_FEEDFORWARD_DIM": 32,
                "DECODER_LAYERS": 3,
                "DECODER_FEEDFORWARD_DIM": 32,
                "NUM_POINTS": 128,
            },
            "PROMPTS": {
                "CLIP_MODEL": "ViT-S-32-alt",
                "CLIP_WEIGHTS": "random",
                "INTERACTION_DIM": 32,
            },
        },
        "DATASETS": {
            "CUSTOM": [
                {
                    "NAME": "street",
                    "IMAGES": "street/images",
                    "LABELS": "street/labels",
                    "IDS": ids,
                },
                {"NAME": "air", "IMAGES": "air/images"},
                {
                    "NAME": "scored",
                    "IMAGES": "scored/images",
                    "LABELS": "scored/labels",
                    "IDS": ids,
                },
            ],
            "CLASSES": ["road", "tree"],
            "TRAIN": ["street"],
            "TARGET": ["air"],
            "TEST": ["scored"],
        },
        "ADAPTATION": {
            "METHODS": ["CrossView"],
            "ADVENT": {"CHANNELS": 4},
            "FLOW": {"SIZE": 16, "SCALES": 2, "COUPLINGS": 2, "CHANNELS": 8},
            "DAFORMER": {"RARE_CLASS_PIXELS": 300, "THINGS": ["tree"], "THRESHOLD": 0.3},
            "SAC": {"VIEWS": 2, "UPDATE_PERIOD": 2, "START": 0.3},
            "CLIP_NAMING": {"THRESHOLD": 0.0},
            "MIC": {"BLOCK": 8},
        },
        "INPUT": {
            "CROP": {"SIZE": [64, 64]},
            "MIN_SIZE_TRAIN": [56, 96],
            "MIN_SIZE_TARGET": [56, 96],
            "MIN_SIZE_TEST": 64,
        },
        "SOLVER": {"IMS_PER_BATCH": 4, "MAX_ITER": 2, "AMP": {"ENABLED": False}},
        "DATALOADER": {"NUM_WORKERS": 0},
        "OUTPUT_DIR": str(directory / "run"),
    }
    path = directory / "config.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def logged_metrics(directory):
    lines = (Path(directory) / "metrics.json").read_text().splitlines()
    return {name: value for line in lines for name, value in json.loads(line).items()}


def train(config_file, overrides=None, *flags):
    return main(["train", "--config-file", str(config_file), *flags, *words(overrides or {})])


def scores(directory):
    return json.loads((directory / "results.json").read_text())["sem_seg"]


def final_weights(directory):
    return torch.load(directory / "model_final.pth", weights_only=True)["model"]


def write_paper_datasets(root):
    uavid_colours = np.array([(0, 0, 0), (128, 0, 0), (128, 64, 128), (0, 128, 0)])
    for index in range(3):
        cells = blocks(index, 4)
        synthia = np.dstack([np.array([1, 2, 3, 6])[cells], cells + 999, 0 * cells])
        save(root / f"synthia/RAND_CITYSCAPES/RGB/000000{index}.png", noise(index))
        save(
            root / f"synthia/RAND_CITYSCAPES/GT/LABELS/000000{index}.png", synthia.astype(np.uint16)
        )
        save(
            root / f"synthia/RAND_CITYSCAPES/Depth/Depth/000000{index}.png",
            synthia.astype(np.uint16),
        )
        save(root / f"gta5/images/0000{index}.png", noise(index))
        save(root / f"gta5/labels/0000{index}.png", np.array([23, 11, 7, 21])[cells], palette=True)
        save(root / f"bdd100k/images/10k/train/a-{index}.jpg", noise(index))
        save(
            root / f"bdd100k/labels/sem_seg/masks/train/a-{index}.png",
            np.array([10, 2, 0, 8])[cells],
        )
        save(root / f"uavid/uavid_train/seq{index}/Images/000000.png", noise(10 + index))
    save(root / "uavid/uavid_val/seq16/Images/000000.png", noise(20))
    save(root / "uavid/uavid_val/seq16/Labels/000000.png", uavid_colours[cells])
