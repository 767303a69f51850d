# The recipe of street_to_uavid/self_trained for one GPU: fresh, larger crops, and more steps. Not yet run.
_BASE_: Base-Best.yaml
DATASETS:
  TARGET: [uavid_train]
  TEST: [uavid_val]
INPUT:
  CROP:
    SIZE: [336, 336]
  MIN_SIZE_TRAIN: [224, 560]
  MIN_SIZE_TARGET: [900, 1400]
TEST:
  EVAL_PERIOD: 1000
  TILE_OVERLAP: 0.33
SOLVER:
  IMS_PER_BATCH: 16
  MAX_ITER: 4000
  CHECKPOINT_PERIOD: 1000
