# The ceiling of self_trained.yaml: the same network and steps, trained on drone labels.
_BASE_: best_source_only.yaml
DATASETS:
  TRAIN: [uavid_small_train]
  SOURCE_VIEW: drone
INPUT:
  MIN_SIZE_TRAIN: [900, 1400]
  ROTATION: 0.0
  PASTE:
    CLASS: ""
OUTPUT_DIR: output/street_to_uavid/best_supervised
