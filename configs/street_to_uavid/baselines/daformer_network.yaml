# Another network at the same budget, without adaptation.
_BASE_: source_only.yaml
MODEL:
  META_ARCHITECTURE: DAFormer
  DAFORMER: {HIDDEN_DIM: 48, DILATIONS: [2, 4, 6]}
OUTPUT_DIR: output/street_to_uavid/baselines/daformer_network
