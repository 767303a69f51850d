# A quick network that learns from the masks that `best` gives drone frames of many sites.
MODEL:
  META_ARCHITECTURE: DetailNet
  BACKBONE:
    NAME: TwoPaths
  DETAIL_NET:
    HIDDEN_DIM: 128
    DETAIL_DIM: 16
    CONTEXT_BLOCKS: 1
DATASETS:
  TARGET: [drone_pool_varied, drone_pool_flights, uavid_small_train, uavid_small_unlabelled]
  TARGET_OPTIONS:
    - {NAME: uavid_small_train, WEIGHT: 0.25}
    - {NAME: uavid_small_unlabelled, WEIGHT: 0.125}
  TEST: [uavid_small_dev]
ADAPTATION:
  METHODS: [Distillation]
  DISTILLATION:
    TEACHER: street_to_uavid/best
    FRAMES: 260
    RARE_CLASS_TEMPERATURE: 1.0
INPUT:
  CROP:
    SIZE: [320, 320]
  MIN_SIZE_TARGET: [400, 860]
  COLOUR_JITTER: 0.3
  OTHER_CAMERA_SHARE: 0.5
  ROTATION: 180.0
  ROTATION_SHARE: 0.25
  MIN_SIZE_TEST: 540
DATALOADER:
  NUM_WORKERS: 0
TEST:
  TILE_SIZE: 1024  # only for frames that are given a larger scale
  TILE_OVERLAP: 0.1
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.002
  BACKBONE_MULTIPLIER: 0.5
  WARMUP_ITERS: 50
  MAX_GRADIENT_NORM: 0.0
  MAX_ITER: 8000
  CHECKPOINT_PERIOD: 1000
OUTPUT_DIR: output/street_to_uavid/fast
