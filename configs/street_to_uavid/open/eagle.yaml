# The budget at which the open networks are compared, without adaptation.
_BASE_: ../source_only.yaml
MODEL:
  TIMM:
    CACHE_FEATURES: True
ADAPTATION:
  CROSS_VIEW: {START: 0.85, VECTOR_SIZE: [42, 42], MEMORY_BANK: 129}
DATASETS:
  IGNORE_MIXED_LABELS: True
INPUT:
  CROP:
    SIZE: [168, 168]
  MIN_SIZE_TRAIN: [130, 300]
  MIN_SIZE_TARGET: [400, 680]
  MIN_SIZE_TEST: 504
  ROTATION_SHARE: 0.5
DATALOADER:
  CROP_POOL: 600
  NUM_WORKERS: 0
SOLVER:
  MAX_ITER: 200
  BASE_LR: 0.001
TEST:
  TILE_SIZE: 0
OUTPUT_DIR: output/street_to_uavid/open/eagle
