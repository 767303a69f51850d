# DADA on the procedural town, which has depth.
_BASE_: ../street_to_uavid/baselines/deeplab.yaml
MODEL:
  DEEPLAB: {DEPTH: True}
DATASETS:
  TRAIN: [demo_car_train]
  TARGET: [demo_drone_train]
  TEST: [demo_drone_val]
ADAPTATION:
  METHODS: [DADA]
INPUT:
  MIN_SIZE_TRAIN: [196, 448]
  MIN_SIZE_TARGET: [280, 448]
  MIN_SIZE_TEST: 392
OUTPUT_DIR: output/demo/dada
