_BASE_: ../Base-Paper.yaml
DATASETS:
  TRAIN: [gta5_train]
OUTPUT_DIR: output/gta5_to_uavid/eagle_r101
