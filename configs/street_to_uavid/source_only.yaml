# The street benchmark with no adaptation. eagle.yaml differs only in its method.
_BASE_: ../Base-Small.yaml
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
