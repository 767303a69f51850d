# Not yet run.
_BASE_: ../Base-Best-GPU.yaml
DATASETS:
  TRAIN: [synthia_train]
  CLASSES: [road, building, car, tree, person]  # SYNTHIA has no terrain
OUTPUT_DIR: output/synthia_to_uavid/best
