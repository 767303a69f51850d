# The ceiling: the same network and budget, trained on drone labels.
_BASE_: source_only.yaml
MODEL:
  TIMM:
    CACHE_FEATURES: False
DATALOADER:  # it has few frames, so every crop is new
  CROP_POOL: 0
  NUM_WORKERS: 1
DATASETS:
  TRAIN: [uavid_small_train]
  SOURCE_VIEW: drone
INPUT:
  MIN_SIZE_TRAIN: [540, 1080]
OUTPUT_DIR: output/street_to_uavid/supervised
