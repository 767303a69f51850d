# The street benchmark with no adaptation. eagle.yaml differs only in its method.
_BASE_: ../Base-Small.yaml
DATASETS:
  # KITTI is drawn four times as often: CamVid has no terrain, and calls grass a tree.
  TRAIN:
    [kitti_semantics_train, kitti_semantics_train, kitti_semantics_train, kitti_semantics_train,
     camvid_train, camvid_val, camvid_test, bdd100k_train, bdd100k_val]
  TARGET: [uavid_small_train, uavid_small_unlabelled]
  TEST: [uavid_small_dev]
INPUT:
  # Street frames shrink and drone frames grow, until their cars are about one size.
  CROP:
    SIZE: [224, 224]
  MIN_SIZE_TRAIN: [168, 392]
  MIN_SIZE_TARGET: [540, 1080]
  MIN_SIZE_TEST: 1080
TEST:
  TILE_SIZE: 336
SOLVER:
  MAX_ITER: 1000
OUTPUT_DIR: output/street_to_uavid/source_only
