"""Every config key of the project."""

import functools

import torch
from detectron2.config import CfgNode

import eagle_d2.modeling  # noqa: F401  (so that `build_model` finds the networks that configs name)
from eagle_d2.data.classes import SIX_CLASSES


def add_eagle_config(cfg: CfgNode) -> None:
    """Add the project's keys. The defaults are the paper's; symbols in brackets are its own."""
    for key, value in DETECTRON2_KEYS.items():
        *parents, name = key.split(".")
        functools.reduce(getattr, parents, cfg)[name] = value
    cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

    cfg.DATASETS.TARGET = ()  # used without labels
    cfg.DATASETS.CLASSES = SIX_CLASSES  # the scored classes
    cfg.DATASETS.ADD_OTHER = True  # learn the remaining pixels as `other`; False ignores them
    # In training, ignore a label that covers two classes, as CamVid's tree also covers terrain.
    cfg.DATASETS.IGNORE_MIXED_LABELS = False
    cfg.DATASETS.SOURCE_VIEW = "car"
    cfg.DATASETS.TARGET_VIEW = "drone"
    cfg.DATASETS.CUSTOM = []  # your own folders: see datasets/README.md

    cfg.DATALOADER.CACHED_FRAMES = 300  # of each view, files over 5 MB to keep decoded on disk
    cfg.DATALOADER.CROP_POOL = 0  # train on this many crops of each view, whatever SEED; 0: endless

    cfg.INPUT.MIN_SIZE_TARGET = (512, 1024)  # as MIN_SIZE_TRAIN, for target frames
    cfg.INPUT.COLOUR_JITTER = 0.25  # largest change of source brightness, contrast and saturation
    cfg.INPUT.ROTATION = 0.0  # largest turn of a source crop, in degrees
    cfg.INPUT.ROTATION_SHARE = 1.0  # of the crops, that are turned

    paste = cfg.INPUT.PASTE = CfgNode()
    paste.CLASS = ""  # whose objects are cut from the source, shrunk, and pasted into its crops
    paste.ONTO = ("road",)
    paste.HEIGHTS = (10, 26)  # the range, in pixels of a crop
    paste.COUNT = 6  # the most in a crop

    timm = cfg.MODEL.TIMM = CfgNode()
    timm.NAME = "resnet101.tv_in1k"
    timm.WEIGHTS = "pretrained"  # or a file, or "random"
    timm.STAGES = (-4, -3, -2, -1)  # or blocks, whose maps the head gets
    timm.FROZEN = False
    timm.CACHE_FEATURES = False  # of the training crops, on disk; needs FROZEN and a CROP_POOL
    timm.FROZEN_BATCH_NORM = True  # its statistics, scale and shift
    timm.PYRAMID_CHANNELS = 256  # of the four levels that are made from a plain ViT

    head = cfg.MODEL.MASK_FORMER = CfgNode()
    head.HIDDEN_DIM = 256
    head.NUM_HEADS = 8
    head.NUM_QUERIES = 100
    head.ENCODER_LAYERS = 6
    head.ENCODER_FEEDFORWARD_DIM = 1024
    head.DECODER_LAYERS = 9
    head.DECODER_FEEDFORWARD_DIM = 2048
    head.CLASS_WEIGHT = 2.0
    head.MASK_WEIGHT = 5.0
    head.DICE_WEIGHT = 5.0
    head.FOCAL_LOSS = False  # FreeSeg's pointwise mask loss, in place of cross-entropy
    head.NUM_POINTS = 12544  # at which a mask is matched and scored
    head.UNCERTAIN_POINT_SHARE = 0.75  # the rest are uniform

    detail = cfg.MODEL.DETAIL_NET = CfgNode()
    detail.HIDDEN_DIM = 256
    detail.DETAIL_DIM = 32  # 0 leaves the detail branch out
    detail.DROPOUT = 0.0  # of the backbone's channels
    detail.CLASS_BALANCE = 0.15  # a class weighs its share of the batch to the minus this power
    detail.DICE_WEIGHT = 1.0

    prompts = cfg.MODEL.PROMPTS = CfgNode()
    prompts.ENABLED = True  # False gives the closed-set Mask2Former of Table 1
    prompts.VIEW_CONDITION = True
    prompts.VIEW_TEMPLATE = "captured from the {} view"
    prompts.SWAP_PERIOD = 0  # every n-th source batch takes the target view's prompts; 0: none
    prompts.TEMPLATES = ("{}", "a photo of a {}", "a picture of the {}", "a scene with a {}")
    prompts.CLIP_MODEL = "ViT-B-16-quickgelu"
    prompts.CLIP_WEIGHTS = "openai"  # an open_clip tag, a file, or "random"
    prompts.INTERACTION_DIM = 2048  # inner width of Semantic Context Interaction

    cfg.ADAPTATION = CfgNode()
    cfg.ADAPTATION.METHODS = ()  # names in ADAPTATION_REGISTRY; none trains on the source only

    cross_view = cfg.ADAPTATION.CROSS_VIEW = CfgNode()
    cross_view.METRIC = "geodesic"  # or "euclidean" (Table 2)
    cross_view.ALPHA = 1.5  # [α] D_x = α D_y
    cross_view.GAMMA = 1.0  # [γ] D_p = γ D_y
    cross_view.IMAGE_WEIGHT = 1.0  # [λ_I]
    cross_view.PROMPT_WEIGHT = 0.5  # [λ_P]
    cross_view.SUBSPACE_DIM = 256  # [N in Eq. 8, D in Table 3]
    cross_view.VECTOR_SIZE = ()  # (height, width) to pool maps to; empty keeps the crop's size
    cross_view.MEMORY_BANK = 0  # recent predictions that span the target subspace; 0: the batch
    cross_view.START = 0.0  # the share of the steps that train on the source alone
    cross_view.SOURCE_PREDICTION = False  # [y_s] the prediction, in place of the ground truth

    self_training = cfg.ADAPTATION.SELF_TRAINING = CfgNode()
    self_training.START = 0.5  # the share of the steps that train on the source alone
    self_training.WEIGHT = 1.0
    self_training.MOMENTUM = 0.98  # of the teacher's average; 1 keeps the teacher of START
    self_training.THRESHOLD = 0.6  # pixels of which the teacher is less sure are ignored
    self_training.SMOOTHING_STEPS = 2  # of the teacher's probabilities, along the image's edges
    self_training.UNSMOOTHED_CLASSES = ("car", "person")  # small, so smoothing would erode them

    distillation = cfg.ADAPTATION.DISTILLATION = CfgNode()
    distillation.TEACHER = ""  # a zoo name, a weights file or a run's folder
    distillation.FRAMES = 0  # evenly spaced target frames that it labels; 0: all

    cfg.SOLVER.BACKBONE_MULTIPLIER = 0.1  # of the learning rate
    cfg.SOLVER.POLY_POWER = 0.9
    cfg.SOLVER.MAX_GRADIENT_NORM = 0.01  # of all parameters together; 0 does not clip
    cfg.SOLVER.MICRO_BATCH = 0  # images whose activations are held at once; 0 holds all

    cfg.TEST.TILE_SIZE = 0  # pixels, after scaling; 0 predicts a frame whole
    cfg.TEST.TILE_OVERLAP = 0.25
    cfg.TEST.CACHE_FEATURES = False  # as MODEL.TIMM.CACHE_FEATURES, for many runs on one test set
    cfg.TEST.SAVE_PREDICTIONS = False  # Detectron2's run-length sem_seg_predictions.json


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
    "TEST.EVAL_PERIOD": 0,
}
