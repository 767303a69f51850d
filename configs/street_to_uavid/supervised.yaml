# The ceiling: the same network and budget, trained on drone labels.
_BASE_: source_only.yaml
DATASETS:
  TRAIN: [uavid_small_train]
  SOURCE_VIEW: drone
INPUT:
  MIN_SIZE_TRAIN: [540, 1080]
OUTPUT_DIR: output/street_to_uavid/supervised
