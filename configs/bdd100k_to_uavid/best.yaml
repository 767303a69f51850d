# Not yet run.
_BASE_: ../Base-Best-GPU.yaml
DATASETS:
  TRAIN: [bdd100k_train]
OUTPUT_DIR: output/bdd100k_to_uavid/best
