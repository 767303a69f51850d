_BASE_: ../Base-DeepLabV2.yaml
DATASETS:
  TRAIN: [gta5_train]
OUTPUT_DIR: output/gta5_to_uavid/deeplab
