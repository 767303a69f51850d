# EAGLE on the procedural town, from its car view to its drone view.
_BASE_: ../Base-Small.yaml
DATASETS:
  TRAIN: [demo_car_train]
  TARGET: [demo_drone_train]
  TEST: [demo_drone_val]
ADAPTATION:
  METHODS: [CrossView]
  CROSS_VIEW:
    START: 0.85
INPUT:
  CROP:
    SIZE: [196, 196]
  MIN_SIZE_TRAIN: [196, 448]
  MIN_SIZE_TARGET: [280, 448]
  MIN_SIZE_TEST: 392
TEST:
  TILE_SIZE: 196
SOLVER:
  MAX_ITER: 500
OUTPUT_DIR: output/demo
