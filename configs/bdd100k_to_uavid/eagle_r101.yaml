_BASE_: ../Base-Paper.yaml
DATASETS:
  TRAIN: [bdd100k_train]
OUTPUT_DIR: output/bdd100k_to_uavid/eagle_r101
