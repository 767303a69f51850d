import json
from pathlib import Path

import av
import cv2
import numpy as np
import yaml
from PIL import Image

from eagle_d2.config import load_config

REPOSITORY = Path(__file__).parent.parent
CONFIGS = REPOSITORY / "configs"
COLOURS = np.array([[200, 40, 40], [40, 200, 40], [40, 40, 200]])  # of road, tree and other
# Nothing is downloaded.
RANDOM_WEIGHTS = {
    "MODEL.TIMM.WEIGHTS": "random",
    "MODEL.PROMPTS.CLIP_MODEL": "ViT-S-32-alt",
    "MODEL.PROMPTS.CLIP_WEIGHTS": "random",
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


def write_video(path, frames, rate=25):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("h264", rate)
        stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], "yuv444p"
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame.astype(np.uint8), "rgb24")))
        file.mux(stream.encode())
    return path


def blocks(seed, count, height=48, width=64):
    """An index map of 16-pixel squares."""
    cells = np.random.default_rng(seed).integers(0, count, (height // 16, width // 16))
    return cells.repeat(16, 0).repeat(16, 1)


def noise(seed, height=48, width=64):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3))


def write_own_folders(root, directory):
    """Each class has a colour, so that a few steps can learn it."""
    for offset, folder in enumerate(("street", "air", "scored")):
        for index in range(5):
            labels = blocks(10 * offset + index, 3)
            save(root / folder / "images" / f"{index}.png", COLOURS[labels] + noise(index) // 8)
            if folder != "air":
                save(root / folder / "labels" / f"{index}.png", labels)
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
        "ADAPTATION": {"METHODS": ["CrossView"]},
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
