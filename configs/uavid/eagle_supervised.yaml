_BASE_: ../Base-Paper.yaml
DATASETS:
  TRAIN: [uavid_train]
  SOURCE_VIEW: drone
INPUT:
  MIN_SIZE_TRAIN: [720, 1440]
ADAPTATION:
  METHODS: []
OUTPUT_DIR: output/uavid/eagle_supervised
