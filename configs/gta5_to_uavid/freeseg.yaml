_BASE_: ../Base-FreeSeg.yaml
DATASETS:
  TRAIN: [gta5_train]
OUTPUT_DIR: output/gta5_to_uavid/freeseg
