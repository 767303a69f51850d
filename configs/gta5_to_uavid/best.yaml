# Not yet run.
_BASE_: ../Base-Best-GPU.yaml
DATASETS:
  TRAIN: [gta5_train]
OUTPUT_DIR: output/gta5_to_uavid/best
