_BASE_: ../Base-FreeSeg.yaml
DATASETS:
  TRAIN: [bdd100k_train]
OUTPUT_DIR: output/bdd100k_to_uavid/freeseg
