# Not yet run. For ACDC, take acdc_train and acdc_val.
_BASE_: ../Base-DeepLabV2.yaml
MODEL:
  TIMM: {STAGES: [4]}
  AST: {SIM_LAYER: layer1, NORM_LAYER: layer2}
DATASETS:
  TRAIN: [gta5_train]
  TARGET: [c_driving_train]
  TEST: [c_driving_val, c_driving_open]
  TARGET_VIEW: car
  CLASSES:
    [road, sidewalk, building, wall, fence, pole, traffic light, traffic sign, vegetation, terrain,
     sky, person, rider, car, truck, bus, train, motorcycle, bicycle]
  ADD_OTHER: False
ADAPTATION:
  METHODS: [AST]
INPUT:
  MIN_SIZE_TRAIN: [600, 840]
  MIN_SIZE_TARGET: [600, 840]
  MIN_SIZE_TEST: 720
SOLVER:
  IMS_PER_BATCH: 4
  MAX_ITER: 100000
OUTPUT_DIR: output/gta5_to_cdriving/ast
