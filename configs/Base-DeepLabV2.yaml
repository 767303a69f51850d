# DeepLabV2 with AdvEnt's solver, on the paper's crops. Without adaptation.
_BASE_: Base-Paper.yaml
MODEL:
  META_ARCHITECTURE: DeepLabV2
  BACKBONE:
    NAME: TimmStages
  TIMM: {STAGES: [3, 4], OUTPUT_STRIDE: 8, FROZEN_BATCH_NORM: False}
ADAPTATION:
  METHODS: []
SOLVER:
  OPTIMIZER: sgd
  BASE_LR: 0.0025  # of the heads
  WEIGHT_DECAY: 0.0005
  MAX_GRADIENT_NORM: 0.0
