_BASE_: ../Base-DAFormer.yaml
DATASETS:
  TRAIN: [synthia_train]
  CLASSES: [road, building, car, tree, person]  # SYNTHIA has no terrain
OUTPUT_DIR: output/synthia_to_uavid/daformer
