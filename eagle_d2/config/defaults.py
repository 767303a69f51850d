"""The project's config keys: those of data, solver and testing, and of all the other parts."""

import copy
import functools

import torch
from detectron2.config import CfgNode

import eagle_d2.modeling  # noqa: F401  (so that `build_model` finds the networks that configs name)
from eagle_d2.classes import SIX_CLASSES

from .method_keys import add_method_keys
from .network_keys import add_network_keys


def add_eagle_config(cfg: CfgNode) -> None:
    """Add the project's keys. The defaults are the paper's; symbols in brackets are its own."""
    for key, value in DETECTRON2_KEYS.items():
        *parents, name = key.split(".")
        functools.reduce(getattr, parents, cfg)[name] = copy.copy(value)
    cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

    cfg.DATASETS.TARGET = ()  # used without labels
    # Entries {NAME, WEIGHT, MIN_SIZE, VIEW}, for sets that differ from the rest of their list.
    cfg.DATASETS.TRAIN_OPTIONS = []
    cfg.DATASETS.TARGET_OPTIONS = []
    cfg.DATASETS.CLASSES = SIX_CLASSES  # the scored classes
    cfg.DATASETS.ADD_OTHER = True  # learn the remaining pixels as `other`; False ignores them
    # In training, ignore a label that covers two classes, as CamVid's tree also covers terrain.
    cfg.DATASETS.IGNORE_MIXED_LABELS = False
    cfg.DATASETS.UNSEEN = ()  # those of CLASSES whose labels training reads as ignored (Table 6)
    cfg.DATASETS.UNSEEN_NAMES_KNOWN = False  # whether training may know what they are called
    cfg.DATASETS.SOURCE_VIEW = "car"  # any words, such as "satellite" or "CCTV"
    cfg.DATASETS.TARGET_VIEW = "drone"
    cfg.DATASETS.CUSTOM = []  # your own folders: see datasets/README.md

    cfg.DATALOADER.CACHED_FRAMES = 300  # of each view, large or much used, to keep decoded on disk
    cfg.DATALOADER.CROP_POOL = 0  # train on this many crops of each view, whatever SEED; 0: endless

    cfg.INPUT.MIN_SIZE_TARGET = (512, 1024)  # as MIN_SIZE_TRAIN, for target frames
    cfg.INPUT.COLOUR_JITTER = 0.25  # largest change of source brightness, contrast and saturation
    cfg.INPUT.ROTATION = 0.0  # largest turn of a source crop, in degrees
    cfg.INPUT.ROTATION_SHARE = 1.0  # of the crops, that are turned
    cfg.INPUT.OTHER_CAMERA_SHARE = 0.0  # that get another tone curve, white balance, haze or blur

    paste = cfg.INPUT.PASTE = CfgNode()
    paste.CLASS = ""  # whose objects are cut from the source, shrunk, and pasted into its crops
    paste.FROM = ()  # labelled sets to cut them from instead; a student's crops get them too
    paste.ONTO = ("road",)
    paste.HEIGHTS = (10, 26)  # the range, in pixels of a crop
    paste.COUNT = 6  # the most in a crop
    paste.RESTYLED_SHARE = 0.0  # that get other clothes and a shadow, and are seen from above

    add_network_keys(cfg)
    add_method_keys(cfg)

    cfg.SOLVER.OPTIMIZER = "adamw"  # or "sgd", with momentum 0.9
    cfg.SOLVER.BACKBONE_MULTIPLIER = 0.1  # of the learning rate
    cfg.SOLVER.POLY_POWER = 0.9
    cfg.SOLVER.MAX_GRADIENT_NORM = 0.01  # of all parameters together; 0 does not clip
    cfg.SOLVER.MICRO_BATCH = 0  # images whose activations are held at once; 0 holds all

    cfg.TEST.TILE_SIZE = 0  # pixels, after scaling; 0 predicts a frame whole
    cfg.TEST.TILE_OVERLAP = 0.25
    cfg.TEST.PIXEL_METRES = 0.1  # the ground that a pixel covers when the model looks at a map
    cfg.TEST.CLASS_WORDS = ()  # to score an open network on other words: "a|b" for each class
    cfg.TEST.POLAR = False  # segment the target view's tiles as unrolled strips
    cfg.TEST.CACHE_FEATURES = False  # as MODEL.TIMM.CACHE_FEATURES, for many runs on one test set
    cfg.TEST.SAVE_PREDICTIONS = False  # Detectron2's run-length sem_seg_predictions.json


# Those that only Detectron2's own backbones read. Their heads want four levels, not its one.
STOCK_BACKBONE_KEYS = {
    "MODEL.PIXEL_MEAN": [103.53, 116.28, 123.675],
    "MODEL.PIXEL_STD": [1.0, 1.0, 1.0],
    "MODEL.BACKBONE.FREEZE_AT": 2,
    "MODEL.RESNETS.DEPTH": 50,
    "MODEL.RESNETS.OUT_FEATURES": ["res2", "res3", "res4", "res5"],
    "MODEL.RESNETS.NORM": "FrozenBN",
    "MODEL.RESNETS.NUM_GROUPS": 1,
    "MODEL.RESNETS.WIDTH_PER_GROUP": 64,
    "MODEL.RESNETS.STRIDE_IN_1X1": True,
    "MODEL.RESNETS.RES5_DILATION": 1,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 256,
    "MODEL.RESNETS.STEM_OUT_CHANNELS": 64,
    "MODEL.FPN.IN_FEATURES": ["res2", "res3", "res4", "res5"],
    "MODEL.FPN.OUT_CHANNELS": 256,
    "MODEL.FPN.NORM": "",
    "MODEL.FPN.FUSE_TYPE": "sum",
}
# The keys of Detectron2 that the project reads, with their defaults here.
DETECTRON2_KEYS = {
    "OUTPUT_DIR": "./output",
    "SEED": 0,
    "CUDNN_BENCHMARK": False,
    "MODEL.DEVICE": "cpu",
    "MODEL.WEIGHTS": "",
    "MODEL.META_ARCHITECTURE": "EAGLE",
    "MODEL.BACKBONE.NAME": "TimmBackbone",
    "MODEL.SEM_SEG_HEAD.NUM_CLASSES": -1,  # follows from DATASETS.CLASSES; checked if it is set
    "DATASETS.TRAIN": (),
    "DATASETS.TEST": (),
    "DATALOADER.NUM_WORKERS": 4,
    "INPUT.FORMAT": "RGB",
    "INPUT.MIN_SIZE_TRAIN": (512, 1024),  # the range of short edges that crops are cut from
    "INPUT.CROP.SIZE": (512, 512),
    "INPUT.RANDOM_FLIP": "horizontal",
    "INPUT.MIN_SIZE_TEST": 768,  # the short edge at test time; 0 keeps the frame's size
    "INPUT.MAX_SIZE_TEST": 8192,
    "SOLVER.IMS_PER_BATCH": 16,  # of each view, over all processes
    "SOLVER.BASE_LR": 2.5e-4,
    "SOLVER.WEIGHT_DECAY": 0.05,
    "SOLVER.MAX_ITER": 40_000,
    "SOLVER.WARMUP_ITERS": 0,
    "SOLVER.CHECKPOINT_PERIOD": 2000,
    "SOLVER.AMP.ENABLED": True,  # in training and inference, where the hardware gains from it
    "TEST.EVAL_PERIOD": 0,  # steps between scorings, of which the best is kept; 0: the last alone
    **STOCK_BACKBONE_KEYS,
}
