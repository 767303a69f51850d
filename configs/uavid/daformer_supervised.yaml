_BASE_: ../Base-DAFormer.yaml
DATASETS:
  TRAIN: [uavid_train]
  SOURCE_VIEW: drone
INPUT:
  MIN_SIZE_TRAIN: [720, 1440]
OUTPUT_DIR: output/uavid/daformer_supervised
