_BASE_: ../Base-DeepLabV2.yaml
DATASETS:
  TRAIN: [uavid_train]
  SOURCE_VIEW: drone
INPUT:
  MIN_SIZE_TRAIN: [720, 1440]
OUTPUT_DIR: output/uavid/deeplab_supervised
