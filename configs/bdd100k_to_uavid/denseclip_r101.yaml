_BASE_: ../Base-DenseCLIP.yaml
DATASETS:
  TRAIN: [bdd100k_train]
OUTPUT_DIR: output/bdd100k_to_uavid/denseclip_r101
