_BASE_: ../Base-DenseCLIP.yaml
DATASETS:
  TRAIN: [gta5_train]
OUTPUT_DIR: output/gta5_to_uavid/denseclip_r101
