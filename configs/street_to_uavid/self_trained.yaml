# DetailNet on street labels, which then teaches itself on the drone frames. For two CPU cores.
_BASE_: ../Base-Best.yaml
MODEL:
  TIMM:
    CACHE_FEATURES: True  # 1.2 MB a crop
DATASETS:
  TRAIN: [kitti_semantics_train, camvid_train, camvid_val, camvid_test, bdd100k_train, bdd100k_val]
  TRAIN_OPTIONS:  # CamVid has no terrain
    - {NAME: kitti_semantics_train, WEIGHT: 5}
    - {NAME: bdd100k_train, WEIGHT: 3}
    - {NAME: bdd100k_val, WEIGHT: 3}
  TARGET: [uavid_small_train, uavid_small_unlabelled]
  TEST: [uavid_small_dev]
INPUT:
  # Street frames shrink and drone frames grow, until their cars are about one size.
  CROP:
    SIZE: [224, 224]
  MIN_SIZE_TRAIN: [150, 400]
  MIN_SIZE_TARGET: [900, 1400]
DATALOADER:
  CROP_POOL: 1200
  NUM_WORKERS: 0
SOLVER:
  IMS_PER_BATCH: 8
  MAX_ITER: 3000
  CHECKPOINT_PERIOD: 1000
OUTPUT_DIR: output/street_to_uavid/self_trained
