# EAGLE on the procedural town, from its car view to its drone view.
_BASE_: ../Base-Small.yaml
MODEL:
  TIMM:
    NAME: resnet18.a1_in1k
DATASETS:
  TRAIN: [demo_car_train]
  TARGET: [demo_drone_train]
  TEST: [demo_drone_val]
ADAPTATION:
  METHODS: [CrossView]
INPUT:
  CROP:
    SIZE: [160, 160]
  MIN_SIZE_TRAIN: [160, 320]
  MIN_SIZE_TARGET: [192, 320]
  MIN_SIZE_TEST: 288
SOLVER:
  MAX_ITER: 400
OUTPUT_DIR: output/demo
