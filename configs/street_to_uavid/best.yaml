# The most accurate masks without drone labels, for any site. Train teacher.yaml first.
_BASE_: ../Base-Best.yaml
MODEL:
  TIMM:
    CACHE_FEATURES: True  # 2.7 MB a crop
  DETAIL_NET:
    CONTEXT_BLOCKS: 2
    DROPOUT: 0.3
    CLASS_BALANCE: 0.0
    DICE_WEIGHT: 1.0
DATASETS:  # no street labels, as they teach that paving seen from above is a building
  TARGET: [drone_pool_varied, drone_pool_flights, uavid_small_train, uavid_small_unlabelled]
  TARGET_OPTIONS:
    - {NAME: drone_pool_flights, WEIGHT: 0.35}
    - {NAME: uavid_small_train, WEIGHT: 0.125}
    - {NAME: uavid_small_unlabelled, WEIGHT: 0.125}
  TEST: [uavid_small_dev]
ADAPTATION:
  METHODS: [Distillation]
  DISTILLATION:
    TEACHER: output/street_to_uavid/teacher
    FRAMES: 114
INPUT:
  CROP:
    SIZE: [336, 336]
  MIN_SIZE_TARGET: [450, 1800]
  COLOUR_JITTER: 0.4
  MIN_SIZE_TEST: 906  # a 16:9 frame then takes 5 by 3 tiles
DATALOADER:
  CROP_POOL: 2400
  NUM_WORKERS: 0
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.0015
  MAX_ITER: 4000
  CHECKPOINT_PERIOD: 1000
OUTPUT_DIR: output/street_to_uavid/best
