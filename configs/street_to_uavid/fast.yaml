# A ResNet-18 that learns from the masks that `best` gives the drone frames.
MODEL:
  META_ARCHITECTURE: DetailNet
  BACKBONE:
    NAME: TimmStages
  TIMM:
    NAME: resnet18.a1_in1k
    STAGES: [2, 3, 4]  # strides 8, 16 and 32
    FROZEN_BATCH_NORM: False
  DETAIL_NET:
    HIDDEN_DIM: 96
    DETAIL_DIM: 16
DATASETS:
  TARGET: [uavid_small_train, uavid_small_unlabelled]
  TEST: [uavid_small_dev]
ADAPTATION:
  METHODS: [Distillation]
  DISTILLATION:
    TEACHER: street_to_uavid/best
    FRAMES: 145
INPUT:
  CROP:
    SIZE: [256, 256]
  MIN_SIZE_TARGET: [500, 820]
  COLOUR_JITTER: 0.25
  MIN_SIZE_TEST: 648
DATALOADER:
  NUM_WORKERS: 0
TEST:
  TILE_SIZE: 1536  # only for frames that are given a larger scale
  TILE_OVERLAP: 0.1
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.002
  BACKBONE_MULTIPLIER: 0.5
  WARMUP_ITERS: 50
  MAX_GRADIENT_NORM: 0.0
  MAX_ITER: 4000
  CHECKPOINT_PERIOD: 500
OUTPUT_DIR: output/street_to_uavid/fast
