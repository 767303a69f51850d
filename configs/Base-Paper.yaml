# The paper's sizes. Keys that are not set here default to the paper's values too.
MODEL:
  TIMM:
    NAME: resnet101.tv_in1k
  MASK_FORMER:
    # FreeSeg's loss. Uniform points estimate its mean over whole masks.
    FOCAL_LOSS: True
    CLASS_WEIGHT: 1.0
    MASK_WEIGHT: 20.0
    UNCERTAIN_POINT_SHARE: 0.0
DATASETS:
  TARGET: [uavid_train]
  TEST: [uavid_val]
ADAPTATION:
  METHODS: [CrossView]
  CROSS_VIEW:
    SOURCE_PREDICTION: True  # as Eq. 1 has it
INPUT:
  CROP:
    SIZE: [512, 512]
  MIN_SIZE_TRAIN: [512, 1024]
  MIN_SIZE_TARGET: [720, 1440]
  MIN_SIZE_TEST: 1080
TEST:
  EVAL_PERIOD: 4000
  TILE_SIZE: 512
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.00025
  MAX_ITER: 40000
