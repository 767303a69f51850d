# The ceiling: the same network and budget, trained on drone labels.
_BASE_: source_only.yaml
DATASETS:
  TRAIN: [uavid_small_train]
  SOURCE_VIEW: drone
INPUT:
  MIN_SIZE_TRAIN: [500, 820]
  ROTATION: 0.0
OUTPUT_DIR: output/street_to_uavid/baselines/supervised
