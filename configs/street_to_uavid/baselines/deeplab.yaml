# Another network at the same budget, without adaptation.
_BASE_: source_only.yaml
MODEL:
  META_ARCHITECTURE: DeepLabV2
  TIMM: {STAGES: [4], OUTPUT_STRIDE: 16}
  DEEPLAB: {DILATIONS: [1, 2, 3, 4]}  # the map is 10 cells wide
OUTPUT_DIR: output/street_to_uavid/baselines/deeplab
